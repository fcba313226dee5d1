import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def test_the_faster_tasks_move_and_succeed_as_the_originals_do():
    run = subprocess.run(
        [sys.executable, "-m", "examples.tests.compare_metaworld"],
        cwd=ROOT,
        env=os.environ | {"PYTHONPATH": ".venv/metaworld"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert run.returncode == 0, run.stderr
    assert run.stdout.split() == ["pick-place", "peg-insert-side", "shelf-place", "bin-picking", "box-close"]
