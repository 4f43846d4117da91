import re
import shlex

from mailfilter.admin import sample
from tests.support.sample_site import mailfilter, stored


def test_most_new_mail_is_filed_and_none_wrongly(tmp_path):
    done = mailfilter("demo", "--keep", tmp_path / "a demo")
    assert (done.returncode, done.stderr) == (0, b"")
    printed = done.stdout.decode()
    right, wrong = re.search(r"(\d+) went where .* (\d+) misfiled", printed).groups()
    assert int(right) >= len(sample.new_mail()) - 3
    assert wrong == "0"
    folders = stored(tmp_path / "a demo/mail/example.org/ann/Maildir")
    assert sum(map(len, folders.values())) == len(sample.new_mail())
    assert len(folders[".Junk"]) == 2
    assert not any(b"Folder: Work" in raw for raw in folders[".Junk"])
    suggested = shlex.split(re.search(r".* explain .*", printed)[0])
    assert mailfilter(*suggested[1:]).returncode == 0


def test_a_folder_that_is_in_use_is_left_alone(tmp_path):
    (tmp_path / "mine").touch()
    done = mailfilter("demo", "--keep", tmp_path)
    assert done.returncode == 1
    assert [path.name for path in tmp_path.iterdir()] == ["mine"]
