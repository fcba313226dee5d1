"""Labels, one by one and from spreadsheets."""

import csv
import itertools
import os
import resource
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from rollout_samples import cut, digests, make_record, recording_of

from pav_core.cli.main import main
from pav_core.records.errors import PavError
from pav_core.rollouts.bag import read_bag, read_episode, write_episode
from pav_core.rollouts.label_sheet import MAX_SHEET_BYTES, export_labels, import_labels
from pav_core.rollouts.labels import set_label


@pytest.fixture
def bags(tmp_path):
    for name in "abc":
        write_episode(tmp_path / "bags", make_record(name, "unlabelled", steps=5))
    return tmp_path / "bags"


def outcomes(folder):
    return [read_episode(path).outcome for path in sorted(folder.iterdir())]


def test_the_last_label_holds_and_the_recording_is_untouched(bags, capsys):
    before = recording_of(bags / "a").read_bytes()
    labels = {"success": "success", "discard": "aborted", "unlabelled": "unlabelled", " Failure": "failure"}
    for label, outcome in [*labels.items()] * 3:
        assert main(["label", str(bags / "a"), label]) == 0
        assert read_episode(bags / "a").outcome == outcome
    assert recording_of(bags / "a").read_bytes() == before
    assert read_bag(bags / "a").status == "read"
    assert main(["label", str(bags / "a"), "<b>../great"]) == 1
    assert main(["label", str(bags), "success"]) == 1
    assert outcomes(bags) == ["failure", "unlabelled", "unlabelled"]
    assert "Unknown label '<b>../great'" in capsys.readouterr().err


def test_a_dry_run_never_becomes_training_data(tmp_path):
    record = make_record(outcome="unlabelled")
    record.reason = "dry run: all 20 steps were executed"
    path = write_episode(tmp_path, record)
    for label in ("unlabelled", "discard", "unlabelled"):
        set_label(path, label)
        with pytest.raises(PavError, match="nothing moved"):
            set_label(path, "failure")


def test_naming_the_recording_labels_its_bag(bags):
    assert main(["label", str(recording_of(bags / "b")), "success"]) == 0
    assert read_episode(bags / "b").outcome == "success"


def test_a_label_is_old_or_new_wherever_the_process_dies(bags):
    """The child dies before its n-th call that touches a file, for each n."""
    seen = []
    for calls in itertools.count():
        set_label(bags / "a", "success")
        if not (child := os.fork()):
            label_and_die(bags / "a", calls)
        survived = os.waitpid(child, 0)[1] == 0
        bag = read_bag(bags / "a")
        assert bag.status == "read"
        seen.append(bag.episode().record.outcome)
        if survived:
            break
    assert [outcome for outcome, _ in itertools.groupby(seen)] == ["success", "failure"]
    assert seen.count("failure") > 1


def label_and_die(path, calls):
    remaining = itertools.count(calls, -1)

    def hook(event, arguments):
        writes = event in ("os.rename", "os.remove") or (event == "open" and arguments[2] & os.O_CREAT)
        if writes and next(remaining) == 0:
            os._exit(9)

    sys.addaudithook(hook)
    try:
        set_label(path, "failure")
    finally:
        os._exit(0)


def test_labels_given_at_once_leave_a_sound_bag(bags):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(set_label, [bags / "a"] * 8, ["success", "failure"] * 4))
    bag = read_bag(bags / "a")
    assert bag.status == "read"
    assert bag.episode().record.outcome in ("success", "failure")


@pytest.mark.parametrize("damage", [lambda path: cut(path, 0.3), os.remove])
def test_a_lost_label_does_not_bring_back_the_one_before(bags, damage):
    set_label(bags / "a", "success")
    set_label(bags / "a", "failure")
    damage(bags / "a" / "pav-added_2.mcap")
    record = read_episode(bags / "a")
    assert record.outcome == "unlabelled"
    assert "may have held its label" in record.reason
    set_label(bags / "a", "failure")
    assert read_episode(bags / "a").outcome == "failure"


SHEETS = {
    "plain": b"episode_id,label\na,success\nb,failure\nc,\n",
    "excel": "episode_id,label\r\na,success\r\nb,failure\r\n".encode("utf-8-sig"),
    "excel in German": "sep=;\r\nEpisode ID;Label;Notiz\r\na;Success;schön, gut\r\nb;FAILURE;\r\n".encode(
        "cp1252"
    ),
    "tabs": b"episode_id\tlabel\r\na\tsuccess\r\nb\tfailure\r\n",
    "titled": b'Tuesday, rig 2\n,,\n,outcome,bag\n\n,success,"a"\n,,\n,failure,b/\n',
    "typed": b"episode, label\r A , success \rb, fail\ra, success",
    "notes first": b"note,episode_id,label\n#2 slipped,a,success\n# a comment\n,b,failure\n",
    "answers": b"id,episode_id,success\n1,a,TRUE\n2,b,0\n",
    "notes on two lines": b'episode_id,note,label\na,"c,failure\nc,failure",success\nb,,failure\n',
}


@pytest.mark.parametrize("form", SHEETS)
def test_a_sheet_gives_the_same_labels_however_it_was_saved(bags, tmp_path, form):
    (tmp_path / "labels.csv").write_bytes(SHEETS[form])
    assert import_labels(bags, tmp_path / "labels.csv") == (2, 2)
    assert outcomes(bags) == ["success", "failure", "unlabelled"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("episode_id,label\na,success\nb,sucess", "line 3: Unknown label 'sucess'"),
        ("episode_id,outcome\na,aborted", "line 2: Unknown label 'aborted'"),
        ("episode_id,label\na,success\nb,1", "line 3: Unknown label '1'"),
        ("episode_id,label\na,success\n../b,failure", "line 3: '../b' names 0 episodes"),
        ("episode_id,label\na,success\n,failure", "line 3: '' names 0 episodes"),
        ("episode_id,label\na,success\na,failure", "lines 2 and 3 label one episode"),
        ("episode_id,label\na,success\nb;failure", "line 3: its separator"),
        ('episode_id,label,note\na,success,"open\nb,failure,', "unexpected end of data"),
        ("episode_id,label,outcome\na,success,failure", "columns label and outcome"),
        ("episode_id,label".encode("utf-16-le").decode(), 'not UTF-8 text. Save it as "CSV UTF-8"'),
        ("a,success", "no row that names the columns"),
        ("episode_id,label\na,", "holds no label"),
        pytest.param("episode_id,label\n" + "\n" * MAX_SHEET_BYTES, "larger than 8 MiB", id="huge"),
    ],
)
def test_one_bad_row_changes_nothing(bags, tmp_path, content, cause):
    (tmp_path / "labels.csv").write_text(content)
    before = digests(bags)
    with pytest.raises(PavError, match=cause):
        import_labels(bags, tmp_path / "labels.csv")
    assert digests(bags) == before


def test_hostile_text_stays_text_and_the_sheet_comes_back(tmp_path):
    hostile = ['=HYPERLINK("x")', "+1", "-2", "@SUM(A1)", "\t=1", " =1", "a;=1\n=2", "../../up", "<b>", "#1"]
    for text in hostile:
        write_episode(
            tmp_path / "bags", make_record(text, "unlabelled", steps=5, task=text, instruction=text)
        )
    sheet = tmp_path / "labels.csv"
    assert export_labels(tmp_path / "bags", sheet) == len(hostile)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["bags", "labels.csv"]
    header, *rows = csv.reader(sheet.read_text("utf-8-sig").splitlines())
    assert not [cell for row in rows for cell in row if cell.lstrip().startswith(tuple("=+-@"))]
    assert '\'=HYPERLINK("x")' in [row[header.index("instruction")] for row in rows]

    with sheet.open("w", newline="") as file:
        csv.writer(file).writerows([header, *([row[0], "failure", *row[2:]] for row in rows)])
    assert import_labels(tmp_path / "bags", sheet) == (len(hostile), len(hostile))
    assert set(outcomes(tmp_path / "bags")) == {"failure"}


def test_an_unchanged_export_changes_nothing_and_is_not_overwritten(tmp_path, capsys):
    for folder, outcome in (
        ("", "success"),
        ("day2", "failure"),
        ("day3", "aborted"),
        ("day4", "unlabelled"),
    ):
        write_episode(tmp_path / "bags" / folder, make_record("same-id", outcome, steps=5))
    before, words = digests(tmp_path / "bags"), [str(tmp_path / "bags"), str(tmp_path / "labels.csv")]
    assert [main([command, *words]) for command in ("export-labels", "import-labels", "export-labels")] == [
        0,
        0,
        1,
    ]
    assert "labels 2 episodes; 0 of them changed" in capsys.readouterr().out
    assert digests(tmp_path / "bags") == before


def test_a_comment_that_looks_like_a_row_is_named(bags, tmp_path, caplog):
    (tmp_path / "labels.csv").write_text("episode_id,label\n#a,failure\n# by me, on Tuesday\nb,success\n")
    assert import_labels(bags, tmp_path / "labels.csv") == (1, 1)
    assert all(f"line {line} starts with #" in caplog.text for line in (2, 3))


def test_a_failed_export_keeps_the_earlier_sheet(bags, tmp_path):
    (sheet := tmp_path / "labels.csv").write_text("an afternoon's labels")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, before[1]))
    try:
        with pytest.raises(OSError, match=r"File too large: .*labels\.csv"):
            export_labels(bags, sheet)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
    assert sheet.read_text() == "an afternoon's labels"
