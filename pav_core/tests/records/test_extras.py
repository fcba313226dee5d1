"""A missing package is told in one line, with the extra that installs all that the job needs."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("missing", "job", "extra"),
    [
        ("urdf_parser_py", "import pav_core.arm.robot.franka", "arm"),
        ("urdf_parser_py", "import pav_core.plugins.franka.builtin.policy", "sim"),
        ("onnxruntime", "import pav_core.plugins.franka.builtin.policy", "sim"),
        ("urdf_parser_py", "tasks.open_simulator('place_cube')", "sim"),
        ("mujoco", "tasks.open_simulator('place_cube')", "sim"),
    ],
)
def test_the_job_names_its_extra(missing, job, extra):
    program = f"import sys; sys.modules[{missing!r}] = None; from pav_core.plugins.franka import tasks; {job}"
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, timeout=60)
    assert result.stderr.splitlines()[-1].endswith(
        f"This needs the package {missing}, which is not installed. "
        f"In PAV's repository, run: pip install './pav_core[{extra}]'."
    )
