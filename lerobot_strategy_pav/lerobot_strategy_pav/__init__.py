"""PAV inside LeRobot: `lerobot-rollout --strategy.type=pav`.

Every LeRobot command imports this package, so it only registers the options. LeRobot finds `strategy.py`
by the name of `config_strategy.py` when the strategy is chosen.
"""

from importlib.util import find_spec

if find_spec("lerobot"):  # `keys` and `session` work without it.
    from lerobot_strategy_pav import config_strategy  # noqa: F401
