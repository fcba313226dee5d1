"""Becomes each stand-in's `__init__.py`, and loads its libraries by their paths.

The stand-ins therefore need no place on LD_LIBRARY_PATH, whose order the ROS wheels shuffle at every start.
Where a driver's real package is imported instead, no library of a stand-in can be found.
"""

import ctypes
from pathlib import Path

_FOLDER = Path(__file__).parents[3]
# Each needs only those before it.
_PARTS = (
    "generator_c",
    "typesupport_fastrtps_c",
    "typesupport_introspection_c",
    "typesupport_c",
    "generator_py",
)
_LIBRARIES = [ctypes.CDLL(str(_FOLDER / f"lib{__name__}__rosidl_{part}.so")) for part in _PARTS]
