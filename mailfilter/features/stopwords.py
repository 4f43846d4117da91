"""Words that say nothing of a text's subject: pronouns, particles, prepositions and the like."""

import numpy as np
from numpy.typing import NDArray

from mailfilter.features.counts import count
from mailfilter.message.document import Document

# The single letters and stumps at the end of the English list are what apostrophes leave.
LISTS = {
    "english": """
        a an the this that these those some any each every either neither no all both few many
        much more most other another such own same several
        i me my mine myself we us our ours ourselves you your yours yourself yourselves he him his
        himself she her hers herself it its itself they them their theirs themselves
        who whom whose which what when where why how whoever whatever whether
        am is are was were be been being have has had having do does did doing
        can cannot could may might must shall should will would ought
        about above across after against along among around as at before behind below beside
        between beyond by down during for from in into of off on onto out over per since through
        to toward towards under until up upon via with within without
        and or nor but so yet if unless because although though while whereas than then thus
        also again already even ever here there however just not now once only quite rather still
        too very
        s t d m ll re ve aren couldn didn doesn don hadn hasn haven isn shouldn wasn weren wouldn
    """,
    "chinese": """
        的 地 得 了 着 过 之 所 啊 呀 吧 吗 呢 嘛 哦 啦 哈 么
        我 你 您 他 她 它 咱 我们 你们 他们 她们 它们 咱们 自己 大家
        这 那 此 其 该 各 每 某 这个 那个 这些 那些 这样 那样 这里 那里 这种 其中 其他
        谁 哪 什么 怎么 怎样 哪里 为什么
        是 有 在 为 被 把 将 对 从 向 于 以 由 给 让 比 对于 关于 由于 为了 通过 按照
        和 与 及 或 而 并 且 但 则 以及 或者 而且 并且 但是 可是 然而 因为 所以 因此 如果 虽然 那么
        不 没 也 都 就 还 又 再 才 很 更 最 已 只 没有 已经 就是 还是 只是 可以 一个 一些 个 些 等
        著 過 嗎 麼 我們 你們 他們 她們 這 該 這個 那個 這些 這樣 那樣 這裡 那裡 誰 什麼 怎麼
        為 將 對 從 於 給 讓 對於 關於 由於 為了 與 並 則 並且 因為 雖然 那麼 沒 還 沒有 已經 還是
        一個 個
    """,
}


def stop_ids(words: str) -> NDArray[np.int32]:
    """The ids that these words have in a body and in a subject."""
    text = words.encode()
    return count([Document(text, subject=text)], split_unspaced=False).ids
