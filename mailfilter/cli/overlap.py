"""Find the passages of SUSPECT that were copied from SOURCE, even if they were lightly edited.

Each file is plain text, HTML or a message. With all three variants of naive Bayes, the majority
decides. A variant's figure is its log odds: above 0 means copied.

example:
  mailfilter overlap article.html essay.txt
"""

from argparse import ArgumentParser, Namespace
from textwrap import fill

from mailfilter.cli.result_options import add_result_options, prepare_results, show_results
from mailfilter.errors import MailfilterError
from mailfilter.evaluation.overlap import SNIPPET_WORDS, VARIANTS, Passage, Text, find
from mailfilter.evaluation.results import Cell, Column, Results, Table
from mailfilter.message.files import read_file
from mailfilter.terminal import printable

MAX_BYTES = 16 << 20  # Five times the longest novels.
_SNIPPET_SIZES = range(3, 201)
_LONGEST_QUOTE = 400
_STRAY_NULS = 8  # An export may leave a few. A binary format has many more.


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("source", metavar="SOURCE", help="the original")
    parser.add_argument("suspect", metavar="SUSPECT", help="the text that may hold copies")
    parser.add_argument("--variant", choices=VARIANTS, help="let this one decide alone")
    parser.add_argument(
        "--snippet",
        type=int,
        default=SNIPPET_WORDS,
        metavar="WORDS",
        help="the length of a snippet (default: %(default)s)",
    )
    add_result_options(parser, charts=False)


def _read(path: str) -> Text:
    with open(path, "rb") as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise MailfilterError(f"{path}: a text is at most {MAX_BYTES >> 20} MB")
    content = read_file(path, data).text
    if content.count(0) > _STRAY_NULS or data.startswith((b"%PDF", b"{\\rtf")):
        raise MailfilterError(f"{path} is not plain text, HTML or a message: save it as text")
    text = Text(content.decode(errors="replace"))
    if len(text.words) < 2:
        raise MailfilterError(f"{path} has too few words to compare")
    return text


def _lines(text: Text, words: range) -> tuple[int, int]:
    return text.line(words[0]), text.line(words[-1])


def _quoted(label: str, text: Text, words: range) -> str:
    first, last = _lines(text, words)
    where = f"line {first}" if first == last else f"lines {first}-{last}"
    quote = printable(text.quote(words))
    if len(quote) > _LONGEST_QUOTE:
        quote = f"{quote[: _LONGEST_QUOTE // 2]} [...] {quote[-_LONGEST_QUOTE // 2 :]}"
    return fill(f"{label}, {where}: {quote}", 100, initial_indent="  ", subsequent_indent="    ")


def _described(passage: Passage, source: Text, suspect: Text) -> str:
    odds = ", ".join(f"{variant} {value:+.1f}" for variant, value in passage.log_odds.items())
    heading = f"{len(passage.suspect)} words, {passage.similarity:.0%} alike ({odds})"
    quotes = _quoted("suspect", suspect, passage.suspect), _quoted("source", source, passage.source)
    return "\n".join([heading, *quotes])


def run(arguments: Namespace) -> int:
    if arguments.snippet not in _SNIPPET_SIZES:
        raise MailfilterError(f"a snippet has {_SNIPPET_SIZES[0]} to {_SNIPPET_SIZES[-1]} words")
    prepare_results(arguments)
    source, suspect = _read(arguments.source), _read(arguments.suspect)
    variants = [arguments.variant] if arguments.variant else VARIANTS
    passages = find(source, suspect, variants, arguments.snippet)
    copied, words = sum(len(passage.suspect) for passage in passages), len(suspect.words)
    keys = [f"{side}_{end}_line" for side in ("suspect", "source") for end in ("first", "last")]
    keys += ["words", "similarity", *variants, "suspect", "source"]
    rows: list[tuple[Cell, ...]] = [
        (
            *_lines(suspect, passage.suspect),
            *_lines(source, passage.source),
            len(passage.suspect),
            passage.similarity,
            *passage.log_odds.values(),
            suspect.quote(passage.suspect),
            source.quote(passage.source),
        )
        for passage in passages
    ]
    tables = [
        Table("summary", "", [Column("words"), Column("copied_words")], [(words, copied)]),
        Table("passages", "", [Column(key) for key in keys], rows),
    ]
    total = (
        f"{copied} of the suspect's {words} words ({copied / words:.1%}) are in copied passages."
    )
    text = "\n\n".join([*(_described(passage, source, suspect) for passage in passages), total])
    settings = {"variants": variants, "snippet": arguments.snippet}
    show_results(arguments, Results(settings, tables, ()), text)
    return 0
