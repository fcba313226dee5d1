"""A stand-in for a driver's messages never gets in the way of the real package."""

import os
import subprocess
import sys
from pathlib import Path

import franka_msgs.msg
import pytest

pytestmark = pytest.mark.skipif(
    not hasattr(getattr(franka_msgs.msg, "FrankaState", None), "STAND_IN"),
    reason="a real driver is installed",
)
_LOOK_UP = "import ctypes; ctypes.CDLL('libfranka_msgs__rosidl_typesupport_fastrtps_c.so')"


def runs(program):
    return not subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=60).returncode


def test_its_libraries_are_found_only_through_its_own_python_package():
    folder = Path(franka_msgs.__file__).parents[3]
    assert str(folder) not in os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep)
    assert not runs(_LOOK_UP)
    assert runs(f"import franka_msgs; {_LOOK_UP}")
