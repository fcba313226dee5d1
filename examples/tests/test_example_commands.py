"""The commands in examples/README.md run as they stand."""

import json
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
COMMANDS = re.findall(r"```sh\n(.+)\n```", (ROOT / "examples/README.md").read_text())


@pytest.mark.parametrize("command", COMMANDS, ids=["pusht", "metaworld", "pauses"])
def test_the_example_succeeds_through_the_public_flags(command, tmp_path):
    results = tmp_path / "results.json"
    run = subprocess.run(
        ["bash", "-c", f'{command} --episodes 8 --json "$0" --progress "$0.progress"', results],
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert (run.returncode, run.stderr) == (0, "")
    [result] = json.loads(results.read_text())["results"]
    assert (result["episodes"], result["aborted"]) == (8, 0)
    assert result["successes"] >= 1


def test_the_main_job_learns_freezes_judges_and_reports(tmp_path):
    run = subprocess.run(
        ["examples/pusht/main_job.sh", tmp_path, "40", "12"],
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert run.returncode == 0, run.stderr
    assert len(list((tmp_path / "bags").glob("*/metadata.yaml"))) == 40
    results = json.loads((tmp_path / "results.json").read_text())["results"]
    successes = {result["selector"]: result["successes"] for result in results}
    assert successes["pav"] > successes["fixed:32"]
    assert "fixed:32" in (tmp_path / "report.html").read_text()
    verdict = json.loads((tmp_path / "verifier/verifier.json").read_text())["verdict"]
    assert f"Verdict: {verdict}." in (tmp_path / "comparison.html").read_text()
