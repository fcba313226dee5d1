"""The rollout strategy: it connects LeRobot's robot, policy and keyboard to a `Session`."""

import logging
import math
import sys
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from time import perf_counter

from lerobot.robots.sim_robot import SimRobot
from lerobot.rollout import RolloutContext, RolloutStrategy
from lerobot.rollout.strategies.core import send_next_action
from lerobot.utils import keyboard_input
from lerobot.utils.constants import OBS_STR
from lerobot.utils.cycle_timer import CycleTimer
from lerobot.utils.feature_utils import build_dataset_frame
from lerobot.utils.utils import say

from lerobot_strategy_pav.config_strategy import PavStrategyConfig, check_inference
from lerobot_strategy_pav.engine import Frame, PrefixEngine
from lerobot_strategy_pav.keys import Keyboard
from lerobot_strategy_pav.session import Session
from pav_core.control.chooser import Chooser
from pav_core.control.chooser_episode import Episode
from pav_core.records.errors import PavError
from pav_core.records.plugins import tell_exception
from pav_core.serving.lerobot_weights import loaded_folder, weights_fingerprint

logger = logging.getLogger(__name__)

_EPISODE_SECONDS = 60
"""On a real robot, unless `--duration` gives another limit. `lerobot-record` has the same default."""


class PavStrategy(RolloutStrategy):  # type: ignore[misc]
    """It is also the session's `Rig`."""

    config: PavStrategyConfig

    def __init__(self, config: PavStrategyConfig) -> None:
        super().__init__(config)
        self._opened = ExitStack()
        self._is_away_from_home = False

    def setup(self, ctx: RolloutContext) -> None:
        """Everything that can be refused is refused here, before the first command to the robot."""
        self._ctx, cfg, robot = ctx, ctx.runtime.cfg, ctx.hardware.robot_wrapper
        self.is_simulated = isinstance(robot.inner, SimRobot)
        check_inference(cfg.inference.type)
        with _faults_in_one_line():
            if cfg.teleop or cfg.planner:
                raise PavError(
                    "PAV compares episodes that the policy runs alone, under one instruction",
                    "Leave out the --teleop and --planner flags",
                )
            self._prefix_engine = ctx.policy.inference = PrefixEngine(ctx)
            self._init_engine(ctx)
            chooser = self._opened.enter_context(self._open_chooser())
            if robot.supports_command_hold:
                robot.configure_hold()
            keyboard = Keyboard(ctx.runtime.shutdown_event)
            self._listen(keyboard)
        self._timer = CycleTimer(cfg.fps, cfg.interpolation_multiplier, records_data=False)
        task = cfg.task or (robot.inner.latest.task[0] if self.is_simulated else "task")
        self._session = Session(chooser, self, keyboard, task=task, instruction=cfg.task, flag_for=self._flag)

    def run(self, ctx: RolloutContext) -> None:
        with _faults_in_one_line():
            self._session.run(self.config.num_episodes)
        self._timer.log_run_summary()

    def teardown(self, ctx: RolloutContext) -> None:
        goes_home = self._is_away_from_home and ctx.runtime.cfg.return_to_initial_position
        with _faults_in_one_line(), self._opened:
            self._teardown_hardware(ctx.hardware, return_to_initial_position=goes_home)

    def ticks(self, episode: Episode) -> Generator[None, None, None]:
        ctx, timer, interpolator = self._ctx, self._timer, self._require_interpolator()
        cfg, robot = ctx.runtime.cfg, ctx.hardware.robot_wrapper
        self._start_episode(robot, timer)
        self._prefix_engine.follow(episode)
        self._is_away_from_home = not self.is_simulated
        started = perf_counter()
        try:
            while not self._is_over(episode.step, perf_counter() - started):
                yield
                self._tick(timer, new_cycle=interpolator.needs_new_action())
                with timer.section("observe"):
                    raw = robot.get_observation()
                with timer.section("process_obs"):
                    processed = self._process_observation_and_notify(ctx.processors, raw)
                step = send_next_action(processed, raw, ctx, interpolator, timer)
                with timer.section("telemetry"):
                    self._log_telemetry(processed, step, ctx.runtime)
                if cfg.display_data or not self.is_simulated:  # A simulator waits for each action.
                    timer.wait()
        except GeneratorExit:
            pass
        finally:
            self.hold_control_state(ctx.hardware)
        self._prefix_engine.observe(self._look())

    def succeeded(self) -> bool:
        return bool(self._ctx.hardware.robot_wrapper.inner.latest.is_success[0])

    def go_home(self) -> None:
        hardware = self._ctx.hardware
        if self._is_away_from_home and self.config.reset_to_initial_position and hardware.initial_position:
            self._is_away_from_home = False  # After a failure it is not tried again.
            if not self.return_to_initial_position(hardware):
                raise PavError(
                    "The robot could not return to its initial position",
                    "Check its connection, and run the same command to go on",
                )

    def announce(self, words: str) -> None:
        if self._ctx.runtime.cfg.play_sounds and not self.is_simulated:
            say(words)

    def _open_chooser(self) -> Chooser:
        config, cfg, engine = self.config, self._ctx.runtime.cfg, self._prefix_engine
        chunk = engine.try_out(self._look())
        if len(chunk) < 2:
            raise PavError("The policy plans one action at a time", "Use a policy that gives chunks")
        robot = self._ctx.hardware.robot_wrapper.robot_type
        weights = weights_fingerprint(
            loaded_folder(cfg.policy.pretrained_path, cfg.policy.pretrained_revision)
        )
        folder = config.rollouts or Path("outputs/pav") / f"{robot}-{cfg.policy.type}-{weights[:8]}"
        baseline: str | int | None = config.baseline
        if baseline is None and (config.selector == "learn" or not config.verifier):
            baseline = engine.queue.own_horizon  # Otherwise the verifier brings its own.
        chooser = Chooser(
            config.selector,
            baseline=int(str(baseline)) if str(baseline).isdecimal() else baseline,
            rollouts=folder,
            verifier=config.verifier,
            tolerance=config.tolerance,
            max_queries=config.max_queries,
            seed=config.seed,
            fingerprint=weights,
            control_rate=cfg.fps,
            chunk_length=len(chunk),
            robot=robot,
        )
        print(f"The policy plans {len(chunk)} actions at a time. PAV records in {folder}.", flush=True)
        return chooser

    def _listen(self, keyboard: Keyboard) -> None:
        """LeRobot's usual listener hears every window, where typing would label episodes and start the robot.

        So only Esc, which stops it, is taken from other windows.
        """
        if not (sys.stdin.isatty() or self.is_simulated):
            raise PavError(
                "PAV reads your labels from the terminal, and there is none",
                "Run the command in a terminal, with `ssh -t` or `docker run -it` if need be",
            )
        listeners = [keyboard_input.TerminalKeyListener(keyboard.press)]
        if (
            not self.is_simulated
            and keyboard_input.pynput_can_capture()
            and (pynput := keyboard_input.keyboard)
        ):
            listeners.append(
                pynput.Listener(lambda key: keyboard.press("esc") if key == pynput.Key.esc else None)
            )
        for listener in listeners:
            listener.start()
            self._opened.callback(listener.stop)

    def _is_over(self, steps: int, seconds: float) -> bool:
        duration, fps = self._ctx.runtime.cfg.duration, self._ctx.runtime.cfg.fps
        if self.is_simulated:
            has_ended = self._ctx.hardware.robot_wrapper.inner.episode_ended or self.succeeded()
            return has_ended or steps / fps >= (duration or math.inf)
        return seconds >= (duration or _EPISODE_SECONDS)

    def _look(self) -> Frame:
        ctx = self._ctx
        processed = ctx.processors.robot_observation_processor(ctx.hardware.robot_wrapper.get_observation())
        return dict(build_dataset_frame(ctx.data.dataset_features, processed, prefix=OBS_STR))

    def _flag(self, horizon: int) -> str:
        if hasattr(self._ctx.runtime.cfg.policy, "n_action_steps"):
            return f"--strategy.type=base --policy.n_action_steps={horizon}"
        return f"--strategy.selector=fixed:{horizon}"


@contextmanager
def _faults_in_one_line() -> Iterator[None]:
    """LeRobot would print a traceback. It still disconnects the robot on the way out."""
    try:
        yield
    except PavError as error:
        raise SystemExit(f"pav: {error}") from error
    except Exception as error:
        logger.debug("The rollout failed", exc_info=True)
        cause = f"The robot or the policy failed with {tell_exception(error)}"
        remedy = "Run the same command to go on, with --inference.log_level=DEBUG for the traceback"
        raise SystemExit(f"pav: {PavError(cause, remedy)}") from error
