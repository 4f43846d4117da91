"""Write one HTML page on how well a mailbox would be sorted, before you switch anything on.

It shows how much would have been filed and how much wrongly, the effect of the threshold, folders
that get confused, and messages that look misfiled. The mailbox is only read, and no model is kept.

example:
  mailfilter report ~/Maildir --output report.html
"""

from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

from mailfilter.cli.corpus_options import add_mailbox_argument, chosen_owner
from mailfilter.cli.recipe_options import add_recipe_options, chosen_recipe
from mailfilter.cli.result_options import check_output, output_path
from mailfilter.durable import replacing
from mailfilter.evaluation.preview import preview
from mailfilter.evaluation.report import headline, page
from mailfilter.sorting.journal import Journal
from mailfilter.sorting.mailbox_of import mailbox_of

_STANDARD_OUTPUT = Path("-")


def configure(parser: ArgumentParser) -> None:
    add_mailbox_argument(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=output_path,
        default="mailfilter-report.html",
        metavar="FILE",
        help="the page, or - for standard output (default: %(default)s)",
    )
    add_recipe_options(parser)


def run(arguments: Namespace) -> int:
    config, user = chosen_owner(arguments)
    recipe, path = chosen_recipe(arguments, config), arguments.output
    check_output(path)
    with closing(mailbox_of(config, user)) as mailbox:
        found = preview(mailbox, recipe, user.sorting, Journal(user.state_dir).placements())
    html = page(found, user.mailbox)
    if path == _STANDARD_OUTPUT:
        print(html, end="")
        return 0
    # It holds subjects, so a new file is private. A device, pipe or link is written through.
    is_special = path.is_symlink() or (path.exists() and not path.is_file())
    with open(path, "wb") if is_special else replacing(path) as file:
        file.write(html.encode())
    for figure, meaning in headline(found):
        print(f"{figure:>6} {meaning}")
    print(f"The report is in {path}")
    return 0
