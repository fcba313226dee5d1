"""The commands in examples/README.md run as they stand."""

import json
import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PUSHT, METAWORLD = re.findall(r"```sh\n(.+)\n```", (ROOT / "examples/README.md").read_text())


@pytest.mark.parametrize("command", [PUSHT, METAWORLD], ids=["pusht", "metaworld"])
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


def test_the_main_job_records_trains_compares_and_reports(tmp_path):
    run = subprocess.run(
        ["examples/pusht/main_job.sh", tmp_path, "3", "1"],
        cwd=ROOT,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert run.returncode == 0, run.stderr
    assert len(list((tmp_path / "bags").iterdir())) == 3
    assert len(json.loads((tmp_path / "results.json").read_text())["results"]) == 6
    verdict = json.loads((tmp_path / "verifier/verifier.json").read_text())["verdict"]
    assert f"Verdict: {verdict}." in (tmp_path / "report.html").read_text()
