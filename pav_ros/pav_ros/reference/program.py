"""Writes the reference pages into a folder, or without one prints the page of parameters."""

import argparse
from pathlib import Path

from pav_core.records.files import replace_file
from pav_ros.reference import commands_page, parameters_page, python_page, ros_page, settings_page

PAGES = {
    "commands.md": commands_page.page,
    "parameters.md": parameters_page.page,
    "python.md": python_page.page,
    "ros.md": ros_page.page,
    "settings.md": settings_page.page,
}


def main() -> int:
    parser = argparse.ArgumentParser(prog="reference", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path)
    if folder := parser.parse_args().folder:
        folder.mkdir(parents=True, exist_ok=True)
        for name, page in PAGES.items():
            replace_file(folder / name, page())
    else:
        print(parameters_page.page(), end="")
    return 0
