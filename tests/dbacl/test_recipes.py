"""The command lines of the USAGE section of dbacl's manual, as its users have typed them."""

import mailbox
import os
import re
import select
import subprocess
from pathlib import Path

import pytest

from tests.support.programs import require

ENGLISH = ["the king shall not sleep this night", "what is the question, my lady"]
NOISE = ["xq zzkj qwpx vvb", "k3$ jjq;zx wv0 qqpf"]
CRONTAB = """\
CATS=$HOME/.dbacl
5  0 * * * dbacl -T email -l $CATS/work $MAILDIR/work
10 0 * * * dbacl -T email -l $CATS/personal $MAILDIR/personal
15 0 * * * dbacl -T email -l $CATS/spam $MAILDIR/spam
"""
PROCMAILRC = """\
CATS=$HOME/.dbacl

:0 c
YAY=| dbacl -vT email -c $CATS/work -c $CATS/personal -c $CATS/spam

:0:
* ? test -n "$YAY"
$MAILDIR/$YAY

:0:
$DEFAULT
"""
MAIL = {
    "work": ["the budget meeting is moved", "send the quarterly report", "budget report meeting"],
    "personal": ["dinner with mum on sunday", "photos of the garden", "sunday dinner photos"],
    "spam": ["cheap pills buy now", "you have won a prize", "buy cheap prize pills"],
}


def test_learning_and_classifying(shell):
    assert shell("dbacl -l twain Mark_Twain.txt") == (0, "", "")
    assert shell("dbacl -l shake William_Shakespeare.txt") == (0, "", "")
    assert shell('echo "howdy" | dbacl -v -c twain -c shake') == (1, "twain\n", "")
    assert shell('echo "to be or not to be" | dbacl -v -c twain -c shake') == (2, "shake\n", "")
    assert shell('echo "to be or not to be" | mailfilter dbacl -c twain -c shake') == (2, "", "")


def test_filtering_noise(shell, learned):
    lines = [ENGLISH[0], *NOISE, ENGLISH[1]]
    Path("document.txt").write_text("\n".join(lines) + "\n")
    assert shell("dbacl -c shake -f shake -R document.txt > document.txt_eng") == (0, "", "")
    assert shell("dbacl -c shake -f random -R document.txt > document.txt_rnd") == (0, "", "")
    assert shell("dbacl -c shake -f shake -RN document.txt > document.txt_probs") == (0, "", "")
    assert Path("document.txt_eng").read_text().splitlines() == ENGLISH
    assert Path("document.txt_rnd").read_text().splitlines() == NOISE
    assert Path("document.txt_probs").read_text().splitlines() == [
        f"shake 100.00% random   0.00% {line}"
        if line in ENGLISH
        else f"shake   0.00% random 100.00% {line}"
        for line in lines
    ]


def test_the_awk_rule_runs_but_picks_the_loser_and_the_documented_one_is_right(shell, learned):
    os.rename("twain", "category1")
    os.rename("shake", "category2")
    values = "p1=0.5 u12=1 u21=1"
    manual = (
        "dbacl -n -c category1 -c category2 | awk '{ if($2 * p1 * u12 > $4 * (1 - p1) * u21)"
        " { print $1; } else { print $3; } }'"
    )
    assert shell(f"{manual} {values}", input="howdy").out == "category2\n"
    page = (Path(__file__).parents[2] / "docs/dbacl.md").read_text()
    mended = re.search(r"^dbacl -n -c category1.*?p1=\S+ u12=\S+ u21=\S+", page, re.M | re.S)[0]
    assert shell(f"{mended} {values}", input="howdy").out == "category1\n"
    assert shell(f"{mended} p1=0.5 u12=1 u21=1e30", input="howdy").out == "category2\n"


def test_two_regexes_restate_the_default_features(shell, dbacl, learned):
    sample = "Howdy, king!\n  It's 4 o'clock: zebras--and the raft\n"
    default = dbacl("-n -c twain", text=sample), dbacl("-nv -c twain -f 1", text=sample)
    line = "dbacl -l twain -g '^([[:alpha:]]+)' -g '[^[:alpha:]]([[:alpha:]]+)' Mark_Twain.txt"
    assert shell(line) == (0, "", "")
    assert (dbacl("-n -c twain", text=sample), dbacl("-nv -c twain -f 1", text=sample)) == default


def test_two_regexes_make_the_model_of_word_pairs(shell, dbacl, learned):
    line = (
        "dbacl -l twain2 -g '(^|[^[:alpha:]])([[:alpha:]]+)||2'"
        " -g '(^|[^[:alpha:]])([[:alpha:]]+)[^[:alpha:]]+([[:alpha:]]+)||23' Mark_Twain.txt"
    )
    assert shell(line) == (0, "", "")
    dbacl("-w 2 -l pairs Mark_Twain.txt")
    words, regexes, pairs = dbacl("-n -c twain -c twain2 -c pairs", text="says the old man").scores
    assert regexes == pairs < words
    assert dbacl("-n -c twain2", text="man old the says").scores[0] > pairs + 5


@pytest.mark.real_servers
def test_the_crontab_and_the_procmail_recipe(shell, folder):
    procmail = require("procmail")
    for name in ".dbacl", "Mail":
        os.mkdir(name)
    for name, bodies in MAIL.items():
        box = mailbox.mbox(f"Mail/{name}")
        for body in bodies[:2]:
            box.add(f"From: a@example.org\nSubject: hello\n\n{body}\n")
        box.close()
    Path("procmailrc").write_text(PROCMAILRC)
    Path("procmailrc").chmod(0o600)
    places = {"HOME": folder, "MAILDIR": folder / "Mail", "DEFAULT": folder / "Mail/inbox"}
    places["PATH"] = os.environ["PATH"]

    def deliver(body):
        message = f"From a@example.org Mon Jan  1 00:00:00 2024\nSubject: new\n\n{body}\n"
        settings = [f"{name}={value}" for name, value in places.items()]
        command = [procmail, "-m", *settings, str(folder / "procmailrc")]
        subprocess.run(command, input=message.encode(), check=True, capture_output=True)

    def last(name):
        return Path("Mail", name).read_text().split("\n\n")[-2].strip()

    deliver("nothing has been learned yet")
    assert last("inbox") == "nothing has been learned yet"
    jobs = re.sub(r"(?m)^\d+ +0 \* \* \* ", "", CRONTAB)
    assert shell(f"set -e\n{jobs}", env=places) == (0, "", "")
    for name, bodies in MAIL.items():
        deliver(bodies[2])
        assert last(name) == bodies[2]


def test_lines_are_filtered_as_they_arrive(learned):
    command = ["dbacl", "-c", "shake", "-R", "-f", "shake"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as run:
        for good, bad in zip(ENGLISH, NOISE, strict=True):
            run.stdin.write(f"{bad}\n{good[:9]}".encode())
            run.stdin.write(f"{good[9:]}\n".encode())
            assert select.select([run.stdout], [], [], 60)[0]
            assert run.stdout.readline().decode() == f"{good}\n"
    assert run.returncode == 0


def test_standard_input_may_be_a_pipe_a_file_or_empty(shell, dbacl, learned):
    assert (
        shell("cat Mark_Twain.txt | dbacl -l piped && dbacl -l given < Mark_Twain.txt").status == 0
    )
    assert len(set(dbacl("-n -c twain -c piped -c given", text="howdy king").scores)) == 1
    assert shell("dbacl -vF -c twain -c shake < /dev/null") == (1, "stdin twain\n", "")


def test_a_pipeline_into_bayesol(shell, learned):
    Path("toy.risk").write_text(
        'categories { shake, twain } prior { 1, 1 } loss_matrix { "" shake [0, 1] "" twain [1, 0] }'
    )
    line = "dbacl -c twain -c shake Mark_Twain.txt -vna | bayesol -c toy.risk -v"
    assert shell(line) == (2, "twain\n", "")
