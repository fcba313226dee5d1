"""A small flow-matching policy for the simulated tasks, so that everything runs with no GPU or download."""

from pathlib import Path

SHIPPED_POLICY = Path(__file__).parent / "weights" / "policy"
SHIPPED_VERIFIER = Path(__file__).parent / "weights" / "verifier"
