"""How long Chromium takes to open the page of 200 episodes, beside the page of one."""

import argparse
import json
import os
import shutil
import sys
import time
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

sys.path.insert(0, str(Path(__file__).parents[2] / "test_support"))

import numpy as np
from browser import Browser, chromium

from pav_core.cli.main import main as pav
from pav_core.evaluation.view.page import write_view
from pav_core.rollouts.bag import read_episode, write_episode
from pav_core.rollouts.folder import find_bags

EPISODES, DISTINCT, REPEATS = 200, 4, 5
TARGET = 2.0
"""s."""
NOISE = 8
"""Grey levels. Simulated pictures are so plain that without noise they would not fill the page."""
_PAINTED = (
    "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now() / 1000))))"
)


def make_folder(scratch: Path) -> Path:
    """Simulated episodes with three cameras, each linked into the folder many times."""
    options = ["--task", "stack_cubes", "--selector", "fixed:7", "--episodes", str(DISTINCT)]
    assert pav(["collect", "--out", str(scratch / "clean"), *options]) == 0
    rng = np.random.default_rng(0)
    for clean in find_bags([scratch / "clean"]):
        record = read_episode(clean, images=True)
        for step, boundary in record.boundaries.items():
            images = {
                camera: rng.normal(image, NOISE).clip(0, 255).astype(np.uint8)
                for camera, image in (boundary.images or {}).items()
            }
            record.boundaries[step] = replace(boundary, images=images)
        noisy = write_episode(scratch / "noisy", record)
        for copy in range(EPISODES // DISTINCT):
            shutil.copytree(noisy, scratch / "bags" / f"{copy}-{noisy.name}", copy_function=os.link)
    return scratch / "bags"


def measure(browser: Browser, page: Path) -> dict[str, float]:
    """s on the wall clock: from navigation until all is loaded and painted, then to show an episode."""
    before = browser.cpu_seconds()
    browser.open(page)
    loaded, cpu = browser.run(_PAINTED), browser.cpu_seconds() - before
    browser.run("location.hash = 0")
    browser.wait("document.querySelector('.timeline')")
    return {"open": loaded, "open_cpu": cpu, "show_episode": browser.run(_PAINTED) - loaded}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, default=Path(__file__).parents[1] / "results/page_opening.json")
    arguments = parser.parse_args()
    results = {}
    with TemporaryDirectory() as name:
        folder, scratch = make_folder(Path(name)), Path(name)
        for label, path in (("one episode", find_bags([folder])[0]), (f"{EPISODES} episodes", folder)):
            started = time.process_time()
            notes = write_view(path, page := scratch / f"{label}.html")
            written = time.process_time() - started
            with chromium() as browser:
                browser.call(
                    "Network.disable"
                )  # Its log keeps a copy of the page, as no user's browser does.
                runs = [measure(browser, page) for _ in range(REPEATS)]
            results[label] = {
                "megabytes": round(page.stat().st_size / 1e6, 1),
                "write_cpu_seconds": round(written, 1),
                **{f"{key}_seconds": [round(run[key], 2) for run in runs] for key in runs[0]},
                "left_out": notes,
                "load_average": round(os.getloadavg()[0], 1),
            }
    print(text := json.dumps(results, indent=2))
    arguments.json.write_text(text + "\n")
    return int(np.median(results[f"{EPISODES} episodes"]["open_seconds"]) >= TARGET)


if __name__ == "__main__":
    sys.exit(main())
