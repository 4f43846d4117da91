"""What a folder is for, from its name, its server's mark or the configuration."""

import re
from collections.abc import Mapping
from unicodedata import normalize

from mailfilter.mailboxes.mailbox import INBOX, Role

# The names that mail clients and providers give these folders.
_NAMES = {
    Role.JUNK: """junk, spam, junk mail, junk e-mail, junk folder, spam folder, bulk mail,
        spam mail, caughtspam, probably spam, almost certainly spam, spamverdacht, unerwünscht,
        courrier indésirable, indésirables, pourriel, pourriels, correo no deseado, no deseado,
        posta indesiderata, indesiderata, lixo eletrônico, lixo eletrónico, ongewenste e-mail,
        ongewenst, skräppost, søppelpost, uønsket e-post, uønsket mail, roskaposti,
        wiadomości-śmieci, niechciane, nevyžádaná pošta, levélszemét, gereksiz, önemsiz e-posta,
        спам, нежелательная почта, ανεπιθύμητα, דואר זבל, 垃圾邮件, 垃圾郵件, 垃圾箱, 迷惑メール,
        스팸, 스팸함, 스팸메일함, 정크 메일""",
    Role.TRASH: """trash, bin, deleted, deleted items, deleted messages, wastebasket, papierkorb,
        gelöscht, gelöschte elemente, gelöschte objekte, corbeille, éléments supprimés, papelera,
        elementos eliminados, cestino, posta eliminata, lixeira, lixo, itens excluídos,
        itens eliminados, prullenbak, prullenmand, verwijderde items, papperskorg, papperskorgen,
        borttaget, papirkurv, slettet post, slettede elementer, roskakori, poistetut, kosz,
        elementy usunięte, koš, odstraněná pošta, kuka, törölt elemek, çöp kutusu, silinmiş öğeler,
        корзина, удаленные, удалённые, кошик, κάδος, אשפה, 已删除, 已删除邮件, 废纸篓, 垃圾桶,
        刪除的郵件,
        ゴミ箱, ごみ箱, 削除済みアイテム, 휴지통, 지운 편지함""",
    Role.SENT: """sent, sent items, sent mail, sent messages, gesendet, gesendete elemente,
        gesendete objekte, envoyés, éléments envoyés, messages envoyés, enviados, enviadas,
        elementos enviados, itens enviados, inviata, inviati, posta inviata, verzonden,
        verzonden items, skickat, sendt, sendt post, sendte elementer, lähetetyt, wysłane,
        elementy wysłane, odeslané, odeslaná pošta, elküldött elemek, gönderilmiş öğeler,
        отправленные, надіслані, απεσταλμένα, נשלח, 已发送,
        已发送邮件, 已发邮件, 寄件備份, 送信済み, 送信済みアイテム, 送信済みメール,
        보낸 편지함""",
    Role.ARCHIVE: """archive, archives, archived, archiv, archivo, archivados, archivio, arquivo,
        arquivo morto, archief, arkiv, arkisto, archiwum, archívum, arşiv, архив, архів, 归档, 存档,
        封存, アーカイブ, 보관함""",
    Role.IGNORED: """drafts, draft, postponed, postponed-msgs, entwürfe, brouillons, borradores,
        bozze, rascunhos, concepten, utkast, kladder, luonnokset, kopie robocze, wersje robocze,
        szkice, koncepty, piszkozatok, taslaklar, черновики, чернетки, πρόχειρα, טיוטות, 草稿,
        草稿箱, 下書き, 임시 보관함, outbox, unsent messages, postausgang, boîte d'envoi,
        bandeja de salida, posta in uscita, caixa de saída, postvak uit, исходящие, 发件箱,
        送信トレイ, templates, vorlagen, modèles, plantillas, modelli, sjablonen, шаблоны, notes,
        notizen, notas, notities, заметки, 备忘录, メモ, snoozed, scheduled, all mail, sync issues,
        conversation history, shared, shared folders, public, public folders, other users,
        virtual""",
}
_SPECIAL_USE = {  # RFC 6154 and RFC 8457, and the marks of Gmail's XLIST.
    r"\junk": Role.JUNK,
    r"\spam": Role.JUNK,
    r"\trash": Role.TRASH,
    r"\sent": Role.SENT,
    r"\archive": Role.ARCHIVE,
} | dict.fromkeys(
    (r"\drafts", r"\all", r"\allmail", r"\flagged", r"\starred", r"\important", r"\snoozed"),
    Role.IGNORED,
)
_PUNCTUATION = re.compile(r"[\W_]+")
_MONTHLY_SENT = re.compile(r"sent(?:mail)?(?:[a-z]{3})?\d{4,6}")  # Alpine's sent-mail-jan-2020.


def _plain(level: str) -> str:
    return _PUNCTUATION.sub("", normalize("NFKD", level).casefold())


_BY_NAME = {_plain(name): role for role, names in _NAMES.items() for name in names.split(",")}
_GMAIL = ("[gmail]", "[google mail]")
_CONTAINERS = ("inbox", "local folders", *_GMAIL)  # Their children count as top-level folders.


def marked_role(marks: list[str]) -> Role | None:
    """The role that an IMAP folder's attributes give it."""
    return next(filter(None, (_SPECIAL_USE.get(mark.lower()) for mark in marks)), None)


def role_of(name: str, overrides: Mapping[str, Role] | None = None) -> Role:
    """A folder's role. One that has none of its own has its parent's.

    Only top-level names are special: `Lists/Spam` is about spam, and is not made of it.
    """
    levels = name.split("/")
    given = {folder.casefold(): role for folder, role in (overrides or {}).items()}
    for depth in range(len(levels), 0, -1):
        role = (overrides or {}).get(ancestor := "/".join(levels[:depth]))
        role = role or given.get(ancestor.casefold())
        if role and (role is not Role.INBOX or depth == len(levels)):
            return role
    if name == INBOX:
        return Role.INBOX
    container = levels[0].casefold()
    top = _plain(levels[1] if container in _CONTAINERS and len(levels) > 1 else levels[0])
    if _MONTHLY_SENT.fullmatch(top):
        return Role.SENT
    # Whatever else Gmail keeps there is a view of other folders' mail, in any language.
    return _BY_NAME.get(top, Role.IGNORED if container in _GMAIL else Role.FOLDER)
