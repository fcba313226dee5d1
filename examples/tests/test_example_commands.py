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
