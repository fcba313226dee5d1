"""A small flow-matching policy for the simulated tasks, so that everything runs with no GPU or download."""

from pathlib import Path

SHIPPED_POLICY = Path(__file__).parent / "weights" / "policy"
SHIPPED_VERIFIER = Path(__file__).parent / "weights" / "verifier"
TELEOP_POLICY = Path(__file__).parent / "weights" / "teleop"


def policy_folder(name: str | Path | None) -> Path:
    """What NAME stands for in `builtin:NAME`. A folder of one's own called teleop is `./teleop`."""
    if isinstance(name, str) and name.lower() == TELEOP_POLICY.name:
        return TELEOP_POLICY
    return Path(name or SHIPPED_POLICY).expanduser()
