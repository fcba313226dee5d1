"""Set-up's Python step on a packaged ROS, starting from the build tools that each Ubuntu brings."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
WHEELS = ROOT / ".venv/wheels"


def make_environment(folder, system):
    """As `venv --system-site-packages` gives it there. All else that PAV needs is borrowed from ours."""
    venv.create(folder, symlinks=True)
    own = Path(sysconfig.get_path("purelib", vars={"base": folder}))
    shared = folder.parent / "dist-packages"
    for wheel in (WHEELS / system).glob("*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(own if wheel.name.startswith("pip-") else shared)
    # Python reads these files in the order of their names, and an editable install's comes first.
    (own / "system.pth").write_text("\n".join([str(shared), *sys.path]))


@pytest.mark.parametrize("system", ["ubuntu-22.04", "ubuntu-24.04"])
def test_setup_passes_with_the_build_tools_of(system, tmp_path):
    if system == "ubuntu-22.04" and sys.version_info >= (3, 12):
        pytest.skip("its pip does not run on Python 3.12")
    shutil.copytree(ROOT / "ros2_ws/locks", tmp_path / "ros2_ws/locks")
    script = shutil.copy(ROOT / "ros2_ws/python_packages.sh", tmp_path / "ros2_ws")
    (tmp_path / "pav_core/pav_core").mkdir(parents=True)
    (tmp_path / "pav_core/pav_core/__init__.py").touch()
    shutil.copy(ROOT / "pav_core/pyproject.toml", tmp_path / "pav_core")
    make_environment(tmp_path / ".venv", system)
    variables = {"PATH": os.defpath, "ROS_DISTRO": "any", "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(WHEELS)}

    def run(*command):
        done = subprocess.run(
            command, cwd=tmp_path, env=variables, capture_output=True, text=True, timeout=300
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    python = tmp_path / ".venv/bin/python"
    pins = dict(re.findall(r"(.+)==(.+)", (ROOT / f"ros2_ws/locks/{system}.txt").read_text()))
    versions = f"import importlib.metadata as m; print(*map(m.version, {list(pins)}))"
    assert run(python, "-c", versions).split() == list(pins.values())

    run(script)

    found = run(python, "-c", "import pav_core; print(pav_core.__file__)")
    assert Path(found) == tmp_path / "pav_core/pav_core/__init__.py"
    assert (tmp_path / ".venv/bin/pav").is_file()
