"""The `dbacl` command. A failure to classify has the exit status 0, which no category has."""

from collections.abc import Sequence
from typing import NoReturn

from mailfilter.dbacl.running import Flags, answered, guarded, leave, warn
from mailfilter.errors import MailfilterError

USAGE = """\
usage: dbacl [OPTION]... -l CATEGORY [FILE]...      learn a category
       dbacl [OPTION]... -c CATEGORY... [FILE]...   classify; exits with the best one's number

A FILE may be a directory or a Maildir. Without one, standard input is read.
$DBACL_PATH is put before each CATEGORY that doesn't start with a slash.

input:
  -T TYPE     text, email, html or xml, or a sub-option such as email:headers or html:links
  -i          text that isn't UTF-8 is in the locale's charset
  -A          read only the lines that -a has indented

learning:
  -w N        features are runs of up to N words; with -S, across line ends too
  -e CLASS    what words are made of: alpha, alnum, graph, char, cef or adp
  -g REGEX    features are what REGEX tags; a suffix such as ||23 tags only those groups
  -j          keep upper and lower case apart
  -M          treat every feature as a separate draw
  -r          learn the letter pairs only
  -L MEASURE  how they are smoothed: dirichlet, maxent or uniform
  -h, -H N    keep only the commonest 2^N features
  -z N        keep only features seen more than N times
  -x N        count an occurrence only with probability 2^-N
  -o, -O FILE add the counts in FILE; -o also keeps the new total there
  -v, -d, -D  print a summary, the model, or each feature as it is found

classifying:
  -v          print the best category
  -n          print the scores, in bits (the lowest wins); with -v, as a product
  -N          print the posterior probabilities
  -U          print the best category, and how clear the choice is
  -F          give a result for each file
  -f KEEP     print the lines that belong to KEEP, a category's name or number
  -R          add a category named random
  -a          print the input, indented, before the result (for bayesol)
  -M          leave the order of the features out of the scores
  -P          weigh the categories by how much each has learned
  -d, -D      print each token's bits, or the text that is read

  -V          print the version

example:
  dbacl -T email -l spam ~/Mail/spam
  dbacl -T email -l work ~/Mail/work
  dbacl -vT email -c work -c spam < message.eml
"""

_LETTERS = "01aAc:dDe:f:Fg:h:H:ijl:L:mMnNo:O:Pq:rRST:UvVw:W:x:XYz:"
_LARGE_BLOCK = 30 << 20


def _keep_freed_memory() -> None:
    """Once glibc has seen a large block freed, it keeps smaller ones instead of returning them to
    the system. That spares a page fault for every 4 kB of every temporary array."""
    import numpy

    numpy.empty(_LARGE_BLOCK, numpy.uint8)


def _work(argv: Sequence[str]) -> int:
    flags = Flags(argv, _LETTERS)
    if answered(flags, "dbacl", USAGE):
        return 0
    if ("l" in flags) == ("c" in flags):
        raise MailfilterError("give either -l to learn or -c to classify (--help says more)")
    _keep_freed_memory()
    if "l" in flags:
        from mailfilter.dbacl.learning import learn

        learn(flags)
        return 0
    from mailfilter.dbacl.classifying import classify

    for letter in "XY":
        if letter in flags:
            warn(f"-{letter} is not supported, and has no effect")
    return classify(flags)


def _failure(argv: Sequence[str]) -> int:
    """1 where the command line asks only to learn, even if it has a mistake in it."""
    import re

    given = {
        found[1] for word in argv if (found := re.match(r"-[01aAdDFijmMnNPrRSUvXY]*([lc])", word))
    }
    return int(given == {"l"})


def run(argv: Sequence[str]) -> int:
    """Run one command line and return its exit status."""
    return guarded("dbacl", lambda: _work(argv), lambda: _failure(argv))


def main() -> NoReturn:
    """The console script."""
    leave(run)
