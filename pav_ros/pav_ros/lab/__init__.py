"""The parts of the operator's tools, `doctor` and `trials`."""
