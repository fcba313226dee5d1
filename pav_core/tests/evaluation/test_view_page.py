"""`pav view`, in Chromium."""

import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from browser import chromium
from rollout_samples import cut, make_record, recording_of
from small_arms import small_robot

from pav_core.arm.robot.franka import HOME
from pav_core.arm.robot.recorded import describe
from pav_core.cli.main import main
from pav_core.records.episode import DRY_RUN, Assignment, Check, Decision
from pav_core.records.proposal import Choice
from pav_core.rollouts.bag import read_episode, write_episode

SAMPLES = Path(__file__).parents[1] / "samples"
QUERY, FRAMES = "[data-shows=query]", "[data-shows=frame]"


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def view(browser, tmp_path):
    def view(path, *options):
        page = tmp_path / "pages" / "view.html"
        assert main(["view", str(path), "--out", str(page), *options]) == 0
        browser.open(page)
        return page

    yield view
    assert browser.errors == []
    assert [url for url in browser.requests if not url.startswith(("file:", "data:", "blob:"))] == []


def opened(browser, index=0):
    browser.wait(f"document.querySelector('#player:not([hidden]) #episode[data-index=\"{index}\"]')")


def play_row(browser, index):
    browser.click(f'tr[data-index="{index}"]')
    opened(browser, index)


def eventful():
    """The camera's brightness is five times the step. The second prefix is cut, and the third is alarmed."""
    record = make_record(steps=40, outcome="failure")
    record.reason = "the cube fell"
    for step, boundary in record.boundaries.items():
        record.boundaries[step] = replace(boundary, images={"top": np.full((16, 16, 3), 5 * step, np.uint8)})
    scores = np.linspace(1, 0.5, 10)
    for index, horizon in enumerate((10, 25, 10, 10)):
        choice = Choice(horizon, scores, scores, value=0.5, alarm=index >= 2, reason=f"because of {index}")
        record.decisions[index] = replace(record.decisions[index], choice=choice)
    record.checks = [Check(15, 0.5, 2.0), Check(20, 3.0, 2.0, cut=True)]
    return record


def brightness(browser):
    return browser.run(f"""(async () => {{
        const image = document.querySelector('{FRAMES} img');
        const pen = new OffscreenCanvas(16, 16).getContext('2d');
        await image.decode();
        pen.drawImage(image, 0, 0);
        return pen.getImageData(8, 8, 1, 1).data[0];
    }})()""")


def test_the_cameras_and_queries_follow_one_timeline(browser, view, tmp_path):
    view(write_episode(tmp_path, eventful()))
    opened(browser)
    assert browser.texts(f"{QUERY} h2, .reason") == ["Query 1: execute 10 of 50 actions", "because of 0"]
    assert browser.texts(".ending h2, .cause") == ["Failure, after 40 steps and 4 queries", "the cube fell"]

    browser.click(".timeline svg", (96 + (1274 - 96) * 16 / 40) / 1290)
    assert browser.texts(".clock") == ["step 16 of 40 · 1.1 s"]
    assert browser.texts(f"{QUERY} h2") == ["Query 2: execute 25 of 50 actions cut after 10"]
    assert browser.texts(f"{FRAMES} figcaption") == ["top, step 15"]
    assert brightness(browser) == pytest.approx(75, abs=2)
    assert browser.run(f"document.querySelectorAll('{QUERY} circle[r=\"3.5\"]').length") == 10
    assert "needed" not in browser.texts(f"{QUERY} text")  # This rule has no threshold.

    browser.press("ArrowRight")
    assert browser.texts(f"{QUERY} h2, .reason") == [
        "Query 3: execute 10 of 50 actions alarm",
        "because of 2",
    ]
    browser.press("ArrowLeft")
    assert browser.texts(".reason") == ["because of 1"]
    assert browser.texts(".event") == [
        "Step 20: alarm, as the episode looked lost",
        "Step 20: cut, as the surprise 3 passed 2",
    ]
    browser.click(".event")
    assert brightness(browser) == pytest.approx(100, abs=2)

    browser.choose(".speed", "4")
    browser.click(".play")
    browser.wait("document.querySelector('.clock').textContent.startsWith('step 40')")
    assert browser.texts(".play, .reason") == ["Play", "because of 3"]
    assert brightness(browser) == pytest.approx(200, abs=2)
    assert browser.run("document.documentElement.scrollWidth <= innerWidth")


def test_a_folder_lists_failures_first_and_filters(browser, view, tmp_path):
    def drew(name):
        return {"selector": "learn", "assignment": Assignment(name, {"fixed:5": 0.25, "fixed:10": 0.75})}

    for record in (
        make_record("a", "success", task="fold", **drew("fixed:5")),
        make_record("b", "failure", task="fold", **drew("fixed:10")),
        make_record("c", "aborted", task="pour", selector="fixed:5"),
        make_record("d", "failure", task="pour", **drew("fixed:5")),
    ):
        write_episode(tmp_path / "bags", record)
    view(tmp_path / "bags")
    assert browser.texts("tbody a") == ["d", "b", "c", "a"]
    browser.choose("[data-filters=candidate]", "fixed:5")
    assert browser.texts("tbody a") == ["d", "c", "a"]
    assert browser.texts("#count") == ["3 of 4 episodes, 1 successful"]

    play_row(browser, 0)
    assert "candidate fixed:5 (drawn with chance 25%)" in browser.texts(".facts span")
    browser.press("n")  # The next among those that the filter lets through.
    opened(browser, 2)
    browser.press("Escape")
    browser.wait("!document.querySelector('#list').hidden")
    browser.choose("[data-filters=task]", "pour")
    assert browser.texts("tbody a") == ["d", "c"]
    browser.choose("[data-filters=outcome]", "aborted")
    assert browser.texts("tbody a") == ["c"]


def dry_run(**info):
    """The only chunk turns the first joint by a quarter, from home: x = 0.307 m and z = 0.487 m."""
    record, state = make_record(steps=10, outcome="unlabelled", **info), np.append(HOME, 0)
    chunk = state + np.outer(np.linspace(0, np.pi / 2, 51)[1:], np.eye(8)[0])
    return replace(record, decisions=[Decision(0, state, chunk, Choice(10))], reason=f"{DRY_RUN}out of steps")


def test_a_dry_run_shows_its_planned_path(browser, view, tmp_path):
    view(write_episode(tmp_path, dry_run(robot="fr3")))
    opened(browser)
    assert browser.texts("h1 .badge") == ["dry run"]
    assert browser.texts("[data-shows=path] .note") == [
        "The fingertips travel 9.6 cm in the blue prefix, and 48.2 cm in the whole chunk. "
        "Lowest point: z = 0.487 m."
    ]
    assert "joint 7" in browser.texts(f"{QUERY} text")


def test_a_dry_run_on_any_described_arm_shows_how_close_the_table_is(browser, view, tmp_path):
    robot = small_robot("so101")
    state = np.append(robot.home, 0)
    box = np.array([(-2, -2, robot.chain.position(robot.home)[2] - 0.05), (2, 2, 2)])
    record = dry_run(robot="my arm", robot_description=describe(robot, box))
    record.decisions = [Decision(0, state, np.tile(state, (50, 1)), Choice(10))]
    record.steps = [replace(step, target=state, measured=state) for step in record.steps]
    view(write_episode(tmp_path, record))
    opened(browser)
    assert browser.texts("[data-shows=path] .note")[0].endswith("5.0 cm above the table.")
    assert browser.run("document.querySelectorAll('[data-shows=path] title').length") == 2  # Side and front.
    assert browser.texts(f"{QUERY} text").count("joint 5") == 1


def test_an_unknown_arm_shows_each_column_instead(browser, view, tmp_path):
    view(write_episode(tmp_path, dry_run(robot="homemade")))
    opened(browser)
    assert browser.texts("[data-shows=path]") == []
    assert {f"a[{column}]" for column in range(8)} <= set(browser.texts(f"{QUERY} text"))


def test_bags_of_every_format_and_damaged_ones_show(browser, view, tmp_path, capsys):
    samples = sorted(SAMPLES.glob("bag_v*"))
    assert len(samples) >= 3
    for sample in samples:
        shutil.copytree(sample, tmp_path / "bags" / sample.name)
    cut(recording_of(write_episode(tmp_path / "bags", make_record("torn", steps=60, image_size=96))), 0.6)
    cut(recording_of(write_episode(tmp_path / "bags", make_record("empty"))), 0)
    write_episode(tmp_path / "bags", replace(make_record("refused", "aborted", steps=0), reason="no camera"))
    view(tmp_path / "bags")
    (note,) = browser.texts(".left-out p")
    assert note.startswith(f"Skipped {tmp_path / 'bags' / 'empty'}: ")
    assert note in capsys.readouterr().out
    names = browser.texts("tbody a")
    assert set(names) == {"torn", "refused", *(sample.name for sample in samples)}
    for index, name in enumerate(names):
        browser.run(f"location.hash = {index}")
        opened(browser, index)
        record = read_episode(tmp_path / "bags" / name)
        assert browser.texts(".cause") == [record.reason]
        assert len(browser.texts(f"{QUERY} svg")) == bool(record.decisions)
        assert any("damaged" in note for note in browser.texts(".left-out p")) == (name == "torn")


def test_users_text_stays_text(browser, view, tmp_path):
    text = "</script></template><img src=x onerror='window.hit=1'><!-- \" {{ 7 * 7 }} &amp; é 杯"
    draw = Assignment(text, {text: 1.0})
    record = make_record(text, task=text, instruction=text, selector=text, robot=text, assignment=draw)
    record.reason = text
    record.decisions[0] = replace(record.decisions[0], choice=Choice(10, reason=text))
    record.boundaries[0] = replace(record.boundaries[0], images={text: np.zeros((8, 8, 3), np.uint8)})
    folder = tmp_path / "<b>'\udcff"
    for one in (record, make_record("plain", "failure")):
        write_episode(folder, one)
    view(folder)
    browser.choose("[data-filters=task]", text)
    assert browser.texts("tbody td").count(text) == 4
    play_row(browser, 1)
    assert browser.texts(".reason, .cause, figcaption") == [f"{text}, step 0", text, text]
    assert browser.run("[window.hit, document.querySelectorAll('img').length]") == [None, 1]


def test_the_page_keeps_to_its_size_and_says_what_it_left_out(browser, view, tmp_path, capsys):
    for index in range(12):
        outcome = "success" if index % 2 else "failure"
        write_episode(tmp_path / "bags", make_record(f"e{index}", outcome, steps=100, image_size=64))
    assert view(tmp_path / "bags", "--max-mb", "1").stat().st_size <= 1e6
    absent = browser.texts("tr.absent .badge")
    assert set(absent) == {"success"}
    notes = browser.texts(".left-out p")
    assert notes[0] == f"{len(absent)} of the 12 listed episodes cannot be played."
    assert capsys.readouterr().out.splitlines()[:2] == notes

    play_row(browser, 0)
    kept = browser.run("[...document.querySelectorAll('[data-kind=frame]')].map(one => +one.dataset.step)")
    assert (kept[0], kept[-1]) == (0, 100)
    assert f"the pictures of {21 - len(kept)} of 21 moments" in browser.texts(".left-out p")[0]
    browser.run("location.hash = 11")
    opened(browser, 11)
    assert f"Run: pav view {tmp_path / 'bags' / 'e1'} --out episode.html" in browser.texts(".left-out")[0]


@pytest.mark.parametrize(
    ("words", "line"),
    [
        (["--out", "view.html"], "holds no episode"),
        (["--out", "bag_0.mcap"], "End it with .html"),
        (["--out", "view.html", "--max-mb", "nan"], "Give 1 to 400"),
    ],
)
def test_a_refusal_is_one_line(words, line, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["view", ".", *words]) == 1
    assert line in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_it_needs_only_the_base_install(tmp_path):
    bag = write_episode(tmp_path, make_record(image_size=8))
    script = f"""if True:
        import sys
        sys.modules.update(dict.fromkeys(["cv2", "matplotlib", "mujoco", "onnx", "rclpy", "torch"]))
        from pav_core.cli.main import main
        sys.exit(main(["view", {str(bag)!r}, "--out", {str(tmp_path / "view.html")!r}]))"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
