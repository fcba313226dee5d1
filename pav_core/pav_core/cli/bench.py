"""`pav bench`. Each benchmark is a module of `pav_core.bench` whose `measure()` gives its figures."""

import argparse
import json
import os
import platform
from dataclasses import asdict
from importlib import import_module
from pathlib import Path

from pav_core.bench.figure import Figure
from pav_core.cli.simulation import prepare_output
from pav_core.records.devices import find_device
from pav_core.records.errors import PavError
from pav_core.records.files import replace_file

FORMAT_VERSION = 1
BENCHMARKS = ("scorer", "training", "lockstep", "workers", "startup")
_ON_ANY_DEVICE = ("scorer", "training")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(BENCHMARKS)} (default: all)")
    parser.add_argument(
        "--device",
        default="cpu",
        metavar="D",
        help=f"for {' and '.join(_ON_ANY_DEVICE)}: cpu (default) or cuda",
    )
    parser.add_argument("--json", type=Path, metavar="F", help="write the figures")


def run(arguments: argparse.Namespace) -> None:
    if unknown := [name for name in arguments.names if name not in BENCHMARKS]:
        raise PavError(f"Unknown benchmark {unknown[0]!r}", f"Choose from {', '.join(BENCHMARKS)}")
    find_device(arguments.device)
    prepare_output(arguments.json)
    machine = f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}"
    print(f"{machine}. Keep the machine otherwise idle.", flush=True)
    figures = []
    for name in dict.fromkeys(arguments.names or BENCHMARKS):
        options = {"device": arguments.device} if name in _ON_ANY_DEVICE else {}
        for figure in import_module(f"pav_core.bench.{name}").measure(**options):
            print(describe(figure), flush=True)
            figures.append({"benchmark": name, **asdict(figure)})
        if arguments.json:  # After each, so that a later fault loses nothing.
            content = {"format_version": FORMAT_VERSION, "machine": machine, "figures": figures}
            replace_file(arguments.json, json.dumps(content, indent=1) + "\n")


def describe(figure: Figure) -> str:
    return (
        f"{figure.name}: {figure.value:.4g} {figure.unit}, against {figure.baseline:.4g} for "
        f"{figure.baseline_name} (ratio {figure.value / figure.baseline:.2f}). "
        f"Target: {figure.target}, {'met' if figure.met else 'MISSED'}."
    )
