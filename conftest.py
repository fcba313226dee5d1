"""For all tests."""

import os
import sys

# The tests start hundreds of Python processes, and set-up installs no byte code. Where the shell forbids
# writing it, each of them would compile torch, SciPy or rclpy anew.
sys.dont_write_bytecode = False
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
# BLAS threads spin while they wait for each other, which on a busy machine slows a fit tenfold.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
