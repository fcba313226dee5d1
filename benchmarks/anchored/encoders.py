"""Which picture encoder should stand in for a policy's own context? No verifier is trained here.

Each encoder's features and the state are asked, on held-out episodes, for the built-in policy's own context
(R²) and for the outcome (area under the ROC curve), by kernel ridge regression. The simulator's plain scenes
would flatter a simple encoder, so the pictures get a cluttered backdrop, a light for each episode, and noise.

Needs the `sim` and `dinov2` extras, and downloads two models. Features are kept in FOLDER.
"""

import argparse
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from time import process_time

import cv2
import numpy as np
import safetensors.torch
import torch
from huggingface_hub import hf_hub_download
from scipy import spatial, stats
from torch.nn import functional

from pav_core.evaluation.workers.worker import Job, Setup, Worker
from pav_core.policies.dinov2 import Dinov2
from pav_core.policies.encoders import Encoder, colours
from pav_core.records.arrays import Floats, Image
from pav_core.records.files import replacing
from pav_core.records.observation import IMAGE_SIZE
from pav_core.records.seeds import TUNING

TASKS = ("stack_cubes", "press_button")
"""The policy hardly ever fails at place_cube."""
SIDE = IMAGE_SIZE // 2
"""Of the networks' pictures. At full size they take four times as long."""
FOLDS = 5


def thumbnails(pictures: Sequence[Image]) -> Floats:
    return np.array([cv2.resize(one, (8, 8), interpolation=cv2.INTER_AREA) for one in pictures]) / 255


def resnet(stages: int, cells: int, pictures: Sequence[Image]) -> Floats:
    """The feature map after that many of its four stages, averaged over a grid."""
    small = np.array([cv2.resize(one, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for one in pictures])
    pixels = (small / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    maps = _resnet_maps(stages, torch.from_numpy(pixels).float().permute(0, 3, 1, 2)).numpy()
    side = maps.shape[-1] // cells
    return np.asarray(maps.reshape(len(maps), -1, cells, side, cells, side).mean(axis=(3, 5)))


@cache
def _resnet_weights() -> dict[str, torch.Tensor]:
    return safetensors.torch.load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))


def _resnet_maps(stages: int, pixels: torch.Tensor) -> torch.Tensor:
    weights = _resnet_weights()

    def convolve(maps: torch.Tensor, name: str, norm: str, stride: int = 1) -> torch.Tensor:
        kernel = weights[f"{name}.weight"]
        statistics = (weights[f"{norm}.{key}"] for key in ("running_mean", "running_var", "weight", "bias"))
        return functional.batch_norm(
            functional.conv2d(maps, kernel, None, stride, kernel.shape[-1] // 2), *statistics
        )  # type: ignore[arg-type]

    maps = functional.max_pool2d(convolve(pixels, "conv1", "bn1", 2).relu(), 3, 2, 1)
    for block in (f"layer{stage + 1}.{number}" for stage in range(stages) for number in (0, 1)):
        shrinks = f"{block}.downsample.0.weight" in weights
        inner = convolve(maps, f"{block}.conv1", f"{block}.bn1", 1 + shrinks).relu()
        skip = convolve(maps, f"{block}.downsample.0", f"{block}.downsample.1", 2) if shrinks else maps
        maps = (convolve(inner, f"{block}.conv2", f"{block}.bn2") + skip).relu()
    return maps


def backdrops() -> Image:
    """(3, 224, 224, 3): forty coloured boxes on brown, for each camera."""
    rng, pictures = (
        np.random.default_rng(1),
        np.full((3, IMAGE_SIZE, IMAGE_SIZE, 3), (150, 120, 80), np.uint8),
    )
    for picture in pictures:
        for top, left, height, width in rng.integers([0, 0, 6, 6], [IMAGE_SIZE, IMAGE_SIZE, 50, 50], (40, 4)):
            picture[top : top + height, left : left + width] = rng.integers(20, 236, 3)
    return pictures


def roughened(pictures: Image, backdrop: Image, light: Floats, rng: np.random.Generator) -> Image:
    red = pictures[..., 0].astype(int)
    is_table_or_sky = (np.ptp(pictures, axis=-1) < 10) & ((np.abs(red - 132) < 22) | (red < 8))
    scene = np.where(is_table_or_sky[..., None], backdrop, pictures)
    return np.asarray((scene * light + rng.integers(-6, 7, scene.shape, np.int8)).clip(0, 255), np.uint8)


def samples(task: str, episodes: int, encoders: dict[str, Encoder]) -> Iterator[dict[str, object]]:
    """One for every other boundary."""
    backdrop = backdrops()
    with closing(Worker(Setup())) as worker:
        for seed in TUNING[:episodes]:
            record, rng = worker.run(Job(task, "random", seed, True, True)), np.random.default_rng(seed)
            light = rng.uniform(0.8, 1.2, (3, 1, 1, 1)) * rng.uniform(0.95, 1.05, (3, 1, 1, 3))
            for boundary in list(record.boundaries.values())[::-2]:
                pictures = list(
                    roughened(np.array([*(boundary.images or {}).values()]), backdrop, light, rng)
                )
                sample: dict[str, object] = {"seed": seed, "success": record.outcome == "success"}
                for name, encode in encoders.items():
                    started = process_time()
                    sample[name] = np.append(encode(pictures), boundary.state)
                    sample[f"{name} ms"] = 1000 * (process_time() - started) / len(pictures)
                yield sample | {"own context": boundary.context}


def held_out(features: Floats, wanted: Floats, seeds: Floats) -> Floats:
    distances = spatial.distance.squareform(spatial.distance.pdist(_standard(features), "sqeuclidean"))
    kernel, predicted = np.exp(-distances / distances.mean()), np.zeros_like(wanted)
    for fold in range(FOLDS):
        seen = seeds % FOLDS != fold
        mean = wanted[seen].mean(axis=0)
        weights = np.linalg.solve(kernel[seen][:, seen] + 0.1 * np.eye(seen.sum()), wanted[seen] - mean)
        predicted[~seen] = kernel[~seen][:, seen] @ weights + mean
    return predicted


def scores(columns: dict[str, Floats], name: str) -> str:
    own, success = _standard(columns["own context"]), columns["success"].astype(bool)
    predicted = held_out(columns[name], np.column_stack([success, own]), columns["seed"])
    explained = 1 - np.mean((predicted[:, 1:] - own) ** 2) / own.var(axis=0).mean()
    wins = stats.mannwhitneyu(predicted[success, 0], predicted[~success, 0]).statistic
    return f"{explained:.2f} / {wins / success.sum() / (~success).sum():.2f}"


def _standard(values: Floats) -> Floats:
    return np.asarray((values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-3), np.float64)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--episodes", type=int, default=50, help="of each task")
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    encoders: dict[str, Encoder] = {
        "state alone": lambda _: np.zeros(0),
        "8x8 thumbnails": thumbnails,
        "colours": colours,
        "ResNet-18": partial(resnet, 4, 1),
        "ResNet-18, stage 2": partial(resnet, 2, 2),
        "DINOv2-small": Dinov2(side=SIDE),
    }
    tasks = []
    for task in TASKS:
        if not (path := arguments.folder / f"{task}-{arguments.episodes}.npz").exists():
            rows = list(samples(task, arguments.episodes, encoders))
            with replacing(path) as draft:
                np.savez(
                    draft,
                    allow_pickle=False,
                    **{key: np.array([row[key] for row in rows]) for key in rows[0]},
                )
        tasks.append(dict(np.load(path)))
    print(f"| R² / AUC | {' | '.join(TASKS)} | ms a picture |\n|---|---|---|---|")
    for name in (*encoders, "own context"):
        cost = np.median(tasks[0].get(f"{name} ms", 0))
        print(f"| {name} | {' | '.join(scores(columns, name) for columns in tasks)} | {cost:.1f} |")


if __name__ == "__main__":
    main()
