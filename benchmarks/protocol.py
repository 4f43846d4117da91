"""The replay protocol, by which every filter's accuracy is measured."""

from collections import Counter
from math import sqrt

SPAM = "spamassassin"
ENRON = ("enron-lokay-m", "enron-farmer-d", "enron-beck-s")


def steps(total):
    """Train from nothing on the messages before each start, and classify up to its end."""
    return [(total * step // 20, total * (step + 1) // 20) for step in range(4, 20)]


def with_inbox(folders):
    """The same labels, with the 2nd, 4th, 6th... largest folders merged into INBOX."""
    sizes = Counter(folders)
    merged = sorted(sizes, key=lambda name: (-sizes[name], name))[1::2]
    return ["INBOX" if folder in merged else folder for folder in folders]


def share(hits):
    """The percentage that are true, with its 95% Wilson interval."""
    count, mean, z = len(hits), sum(hits) / max(len(hits), 1), 1.96
    if not count:
        return "-"
    middle = (mean + z * z / 2 / count) / (1 + z * z / count)
    half = z * sqrt(mean * (1 - mean) / count + z * z / 4 / count**2) / (1 + z * z / count)
    digits = 2 if mean < 0.02 else 1
    low, high = (f"{100 * max(end, 0):.{digits}f}" for end in (middle - half, middle + half))
    return f"{100 * mean:.{digits}f} ({low}-{high})"


def one_minus_roca(is_spam, scores):
    from sklearn.metrics import roc_auc_score

    return f"{100 * (1 - roc_auc_score(is_spam, scores)):.3f}"
