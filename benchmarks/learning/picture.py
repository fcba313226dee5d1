"""Draws docs/images/learn.png from the stored runs of replay.py. It needs `pip install matplotlib`."""

from pathlib import Path

import matplotlib.pyplot as plt

from benchmarks.learning.pool import Pool
from benchmarks.learning.replay import LEARNT, from_the_whole_chunk, stored_runs
from benchmarks.learning.runs import Runs

GREY, BLUE = "#8a8f98", "#1f6fd0"


def main() -> None:
    figure, axes = plt.subplots(figsize=(8.4, 3.5), layout="constrained")
    for row, pool in enumerate(map(Pool, LEARNT)):
        start, best, _, learnt, _ = from_the_whole_chunk(
            pool, stored_runs(Runs("replay"), pool, pool.chunk_length, 200)
        )
        axes.plot([start, learnt], [row, row], color=BLUE, alpha=0.3, linewidth=5, solid_capstyle="butt")
        marks = [
            axes.plot(start, row, "o", color=GREY, markersize=8)[0],
            axes.plot(learnt, row, "o", color=BLUE, markersize=8)[0],
            axes.plot(best, row, "|", color="black", markersize=15)[0],
        ]
        axes.annotate(f"{learnt - start:+.0f}", (104, row), va="center", color=BLUE, weight="bold")
    axes.set_yticks(range(len(LEARNT)), [task.name for task in LEARNT])
    axes.set(xlim=(0, 110), xticks=range(0, 101, 20), xlabel="Success on new scenes, in %, in simulation")
    axes.invert_yaxis()
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(left=False)
    names = "Executing the whole chunk", "After 200 episodes with PAV", "The best fixed horizon"
    figure.legend(marks, names, loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(Path(__file__).parents[2] / "docs/images/learn.png", dpi=110)


if __name__ == "__main__":
    main()
