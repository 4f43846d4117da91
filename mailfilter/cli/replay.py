"""Replay mail in order of arrival, and see how each way of training would have done.

Messages are grouped by 24 hours, and each is judged before anything is learned from it. MAILBOX is
a mailbox of any format, or SpamBayes' tree, Data/{Ham,Spam}/{reservoir,Set*}.

regimes:
  default                  mailfilter's own, with a user who corrects it once a day
  perfect                  learn the truth about every message at once
  corrected                learn the guess at once, and the truth at the day's end
  balanced-corrected       the same, but hold the classes within 2:1
  errors-and-unsures       learn only what was not guessed rightly
  missed-spam-and-unsures  the same, for a user who never looks in the spam folder
  non-edge                 learn all but confident right answers
  expiry                   as perfect, but forget messages after 120 days

All but the first use multinomial Bayes, which learns message by message. Another --learner is
fitted once a day.

examples:
  mailfilter replay ~/Maildir
  mailfilter replay Data --regime perfect --regime non-edge --sets 5 --plot rates.png
"""

from argparse import ArgumentParser, Namespace
from contextlib import closing

from mailfilter.classifiers.registry import LEARNERS, needs_text
from mailfilter.cli.corpus_options import (
    add_corpus_options,
    at_least,
    check_classes,
    chosen_corpus,
    chosen_owner,
    note,
)
from mailfilter.cli.recipe_options import add_recipe_options, chosen_recipes
from mailfilter.cli.result_options import (
    add_result_options,
    output_path,
    prepare_results,
    show_results,
)
from mailfilter.config.site import Config
from mailfilter.errors import MailfilterError
from mailfilter.evaluation.regimes import REGIMES
from mailfilter.evaluation.replay import DEFAULT, Contender, replay
from mailfilter.evaluation.schedule import check_export, export, schedule
from mailfilter.sorting.mailbox_of import mailbox_of

_ALL = [DEFAULT, *REGIMES]


def configure(parser: ArgumentParser) -> None:
    add_corpus_options(parser)
    parser.add_argument(
        "--regime",
        action="append",
        choices=[*_ALL, "all"],
        metavar="NAME",
        help="one of those above, or all; can be repeated",
    )
    add = parser.add_argument_group("sets and groups").add_argument
    for flag, purpose in (
        (
            "--sets",
            "spread the mail over N sets; each run leaves one out (default: one run on all)",
        ),
        ("--leave-out", "make only the run that leaves out set N"),
        ("--groups", "use only the first N days that have mail"),
        ("--per-group", "use at most N messages of each day in each set"),
    ):
        add(flag, type=at_least(1), metavar="N", help=purpose)
    add("--export", type=output_path, metavar="DIR", help="only write the sets to this new folder")
    add_recipe_options(parser, list(LEARNERS))
    add_result_options(parser)


def _contenders(arguments: Namespace, config: Config) -> list[Contender]:
    regimes = arguments.regime or [DEFAULT]
    own, classic = (chosen_recipes(arguments, config, name) for name in (None, "multinomial"))
    return [
        Contender(regime, recipe)
        for regime in (_ALL if "all" in regimes else dict.fromkeys(regimes))
        for recipe in (own if regime == DEFAULT else classic)
    ]


def run(arguments: Namespace) -> int:
    config, user = chosen_owner(arguments)
    contenders = _contenders(arguments, config)
    prepare_results(arguments)
    if arguments.export:
        check_export(arguments.export)
    limits = {key: vars(arguments)[key] for key in ("sets", "groups", "per_group", "seed")}
    with closing(mailbox_of(config, user)) as mailbox:
        text = any(regime == DEFAULT or needs_text(recipe) for regime, recipe in contenders)
        corpus = chosen_corpus(arguments, mailbox, contenders[0].recipe, text=text)
        check_classes(corpus)
        plan = schedule(corpus, mailbox, **limits)
        if undated := len(corpus.messages) - len(plan.groups):
            note(f"Left out, since they have no date: {undated:,} messages")
        if arguments.export:
            export(plan, mailbox, arguments.export)
            note(f"Wrote {len(plan.groups):,} messages to {arguments.export}")
            return 0
    runs = plan.runs()
    if arguments.leave_out:
        if arguments.leave_out not in runs:
            sets = f"the sets are {', '.join(map(str, runs))}" if len(runs) > 1 else "give --sets"
            raise MailfilterError(f"there is no set {arguments.leave_out} to leave out: {sets}")
        runs = [arguments.leave_out]
    settings = limits | contenders[0].recipe.settings()
    show_results(arguments, replay(contenders, user.sorting, plan, runs, settings))
    return 0
