"""The executor node: runs one goal at a time, an episode or a return to the home pose.

Everything happens on one thread, except the policy's queries. Nothing here has to stop the arm: each
trajectory ends at rest, so sending no more of them is the stop.
"""

import sys
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any, get_args

from rclpy.action import ActionServer, CancelResponse, GoalResponse
from rclpy.action.server import ServerGoalHandle
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

from pav_core.arm.live.deployment import Deployment
from pav_core.arm.motion.safety import Safety
from pav_core.arm.robot.sensors import Sensors
from pav_core.control.background import Worker
from pav_core.records.episode import Outcome
from pav_core.records.errors import ErrorCode, PavError
from pav_msgs.action import ExecuteTask, Home
from pav_msgs.srv import EndEpisode
from pav_ros.common.parameters import read_parameters
from pav_ros.common.presence import SIMULATED
from pav_ros.common.robot_description import find_robot
from pav_ros.common.running import run_node
from pav_ros.executor.claim import Claim
from pav_ros.executor.diagnostics import ERROR, OK, WARN, Diagnostics
from pav_ros.executor.episode_goal import EpisodeGoal
from pav_ros.executor.goal import Goal, Parts
from pav_ros.executor.home_goal import HomeGoal
from pav_ros.executor.inputs import Inputs
from pav_ros.executor.outputs import ArmTopics, RecordTopics
from pav_ros.executor.peers import Bridge, Heartbeats, Judge, Recorder
from pav_ros.executor.settings import ExecutorSettings

# All in s of wall time, which passes even while a simulated clock stands still.
_POLLING_PERIOD = 0.05
_PREPARING_PERIOD = 0.003
_PREPARING_LEAD = 0.025
_IDLE_READING_PERIOD = 0.1
_DIAGNOSTICS_PERIOD = 1.0
_DISCOVERY_TIME = 2.5
_LONG_WAIT = 2.0
_LONGEST_PAUSE = 60.0
_FAREWELL = 0.5


class Executor(Node):
    def __init__(self) -> None:
        super().__init__("executor")
        settings = read_parameters(self, ExecutorSettings)
        settings.default_request.completed(settings.default_request)
        self._claim = Claim(self, simulated=settings.simulated, loading="the policy and the verifier")
        robot = find_robot(self, settings)
        settings.home_of(robot)
        # The simulator's pictures repeat whenever the arm moves outside their view.
        sensors = Sensors(robot, settings, refuse_frozen=not settings.simulated)
        self._inputs = Inputs(self, settings, sensors, _IDLE_READING_PERIOD)
        deployment = self._deploy(settings)
        self._claim.check()  # Before there is any way for this one to get a goal or to command the arm.
        safety = Safety(robot, settings.safety, speed_scale=settings.speed_scale, dry_run=settings.dry_run)
        self._wake = self.create_guard_condition(partial(self._poll, _POLLING_PERIOD))
        self._parts = Parts(
            settings=settings,
            logger=self.get_logger(),
            safety=safety,
            sensors=sensors,
            deployment=deployment,
            worker=Worker(on_done=self._wake.trigger),
            arm=ArmTopics(self, safety, sensors),
            record=RecordTopics(self),
            bridge=Bridge(self, settings, needed=settings.needs_bridge),
            recorder=Recorder(self, needed=settings.needs_recorder),
            judge=Judge(self),
            heartbeats=Heartbeats(self),
            on_system_clock=not self.get_parameter("use_sim_time").value,
        )
        self._goal: Goal | None = None
        self._closing = False
        self._fault = ""
        self._started_at = self._ticked_at = time.monotonic()
        self._diagnostics = Diagnostics(self, robot.name)
        steady = Clock(clock_type=ClockType.STEADY_TIME)
        self._ticks = self.create_timer(1 / settings.control_rate, self._tick)
        self._ticks.cancel()
        self._preparing = self.create_timer(_PREPARING_PERIOD, self._prepare_query, clock=steady)
        self._preparing.cancel()
        self._gripping = self.create_timer(1 / settings.control_rate, self._send_grips)
        self._gripping.cancel()
        self._told: tuple[str, str] | None = None
        """The episode and outcome after which the verdict was last logged."""
        self.create_timer(_POLLING_PERIOD, self._poll, clock=steady)
        self.create_timer(_DIAGNOSTICS_PERIOD, self._diagnose, clock=steady)
        self.create_service(EndEpisode, "/pav/end_episode", self._on_end_episode)
        self._servers = [
            self._serve(action, f"{place}/{name}", kind)
            for place in ("/pav", SIMULATED)[: 1 + settings.simulated]
            for action, name, kind in ((ExecuteTask, "execute_task", EpisodeGoal), (Home, "home", HomeGoal))
        ]
        self._claim.set_ready()
        mode = (
            "a dry run, in which nothing moves" if settings.dry_run else f"speed scale {settings.speed_scale}"
        )
        self.get_logger().info(f"Ready for goals: {robot.name}, {settings.control_rate:g} Hz, {mode}")

    def destroy_node(self) -> None:
        self._closing = True
        if self._goal and self.executor:
            self._abort("The executor was interrupted.", ErrorCode.INTERRUPTED)
            # Let the result reach its client, and the episode's end the recorder.
            deadline = time.monotonic() + _FAREWELL
            while (left := deadline - time.monotonic()) > 0:
                self.executor.spin_once(timeout_sec=left)
        self._parts.worker.close(seconds=2)
        self._parts.deployment.close()
        for server in self._servers:
            server.destroy()
        self._claim.release()
        super().destroy_node()

    def _deploy(self, settings: ExecutorSettings) -> Deployment:
        deployment = Deployment(
            settings.policy,
            settings.policy_profile,
            settings.verifier,
            baseline=settings.baseline,
            control_rate=settings.control_rate,
        )
        if fault := deployment.check(settings.selector, required="selector" in settings.model_fields_set):
            self.get_logger().warning(f"A goal with the default selector would fail now: {fault}")
        if info := deployment.policy_info:
            self.get_logger().info(f"Policy {info.name}, with actions as {info.action_space}")
        if verdict := deployment.verdict(settings.selector):
            self.get_logger().info(verdict)
        return deployment

    def _serve(self, action: type, name: str, kind: type[Goal]) -> ActionServer:
        return ActionServer(
            self,
            action,
            name,
            execute_callback=lambda _: None,  # Each goal brings its own.
            goal_callback=self._on_goal,
            handle_accepted_callback=partial(self._on_accepted, kind),
            cancel_callback=self._on_cancel,
        )

    def _on_goal(self, _: Any) -> GoalResponse:
        if self._goal:
            self.get_logger().warning("A goal was rejected, since another is running. Cancel that one first.")
        return GoalResponse.REJECT if self._goal or self._closing else GoalResponse.ACCEPT

    def _on_accepted(self, kind: type[Goal], handle: ServerGoalHandle) -> None:
        goal = self._goal = kind(self._parts, handle, self._now())
        self._fault = ""

        async def await_result(_: ServerGoalHandle) -> Any:
            return await goal.result

        handle.execute(await_result)
        self._wake.trigger()

    def _on_cancel(self, _: ServerGoalHandle) -> CancelResponse:
        self._wake.trigger()  # The goal counts as cancelled only once this callback has returned.
        return CancelResponse.ACCEPT

    def _on_end_episode(self, request: EndEpisode.Request, reply: EndEpisode.Response) -> EndEpisode.Response:
        goal, outcome = self._goal, request.outcome.strip().lower()
        if outcome not in get_args(Outcome):
            reply.message = f"Unknown outcome {outcome[:40]!r}. Choose from {', '.join(get_args(Outcome))}."
        elif not isinstance(goal, EpisodeGoal):
            reply.message = "No episode is running. Label a finished one with /pav/label."
        else:
            self._drive(partial(goal.end, outcome, request.reason or "ended by the operator"))
            result = goal.result.result()
            reply.success, reply.message = result.outcome == outcome, f"{result.outcome}: {result.reason}"
        return reply

    def _poll(self, spare: float = 0.0) -> None:
        """A reply is handled with the frames of the last `spare` s, as new ones would delay it."""
        self._claim.check()
        if not (goal := self._goal):
            return
        if goal.handle.is_cancel_requested:
            self._abort("The goal was cancelled.", ErrorCode.CANCELLED)
        elif not goal.started:
            self._drive(partial(self._try_start, goal))
        elif time.monotonic() - self._ticked_at > _LONGEST_PAUSE:
            reason = f"The clock has stood still for {_LONGEST_PAUSE:g} s. Let the simulator run."
            self._abort(reason, ErrorCode.CLOCK_FAULT)
        else:
            self._drive(goal.poll, spare)

    def _try_start(self, goal: Goal, now: int) -> None:
        self._ticks.reset()  # The timer's grid and the trajectories' must start together.
        goal.try_start(now)
        if goal.started:
            self._tick()

    def _tick(self) -> None:
        self._ticked_at = time.monotonic()
        if (goal := self._goal) and goal.started and not goal.handle.is_cancel_requested:
            self._drive(goal.tick)
            if self._goal and goal.asks_next:
                self._preparing.reset()
            self._send_grips()

    def _send_grips(self) -> None:
        """Send the hand's targets that are due, and set the timer for the next."""
        self._gripping.cancel()
        if (goal := self._goal) and not goal.handle.is_cancel_requested:
            goal.send_grips(now := self._now())
            if (due := goal.next_grip(now)) is not None:
                self._gripping.timer_period_ns = due - now
                self._gripping.reset()

    def _prepare_query(self) -> None:
        """Shortly before a query, frames are resized as they come, so that it finds them done."""
        if not ((goal := self._goal) and goal.asks_next):
            self._preparing.cancel()
        elif (self._ticks.time_until_next_call() or 0) < _PREPARING_LEAD * 1e9:
            self._inputs.refresh()
            goal.prepare_query()

    def _drive(self, call: Callable[[int], None], spare: float = 0.0) -> None:
        """Call a method of the running goal. Any fault ends the goal and leaves the node up."""
        try:
            self._inputs.refresh(spare)
            call(self._now())
        except PavError as error:
            self._abort(str(error), error.code)
        except Exception as error:
            self.get_logger().debug(traceback.format_exc())
            fault = PavError(f"Unexpected {error!r}", "Run with --log-level debug to see where")
            self._abort(str(fault), fault.code)
        if self._goal and self._goal.result.done():
            self._goal = None
            self._ticks.cancel()

    def _abort(self, reason: str, code: ErrorCode) -> None:
        if goal := self._goal:
            self._goal = None
            self._ticks.cancel()
            self._fault = "" if goal.handle.is_cancel_requested else reason
            goal.end("aborted", reason, self._now(), code)

    def _diagnose(self) -> None:
        self._inputs.refresh()
        now, goal = self._now(), self._goal
        states = {"goal": (OK, "Running" if goal else "Idle")}
        if self._fault:
            states["goal"] = (ERROR, self._fault)
        elif goal and (waited := goal.waiting_time(now)) > _LONG_WAIT:
            states["goal"] = (WARN, f"Waiting for the policy's reply ({waited:.0f} s); the arm holds.")
        try:
            self._parts.settings.require_table()
        except PavError as lack:
            states["workspace"] = (WARN, str(lack))
        if time.monotonic() - self._started_at > _DISCOVERY_TIME:
            fault = next(self._parts.sensors.faults(now, self._parts.deployment.cameras), None)
            states["inputs"] = (WARN, str(fault)) if fault else (OK, "All fresh")
            states["command"] = (OK, "No other master")
            try:
                self._parts.arm.check_master()
            except PavError as rival:
                states["command"] = (WARN, str(rival))
        self._diagnostics.publish(states)
        self._tell_verdict()

    def _tell_verdict(self) -> None:
        """Between goals, log what `learn` concludes whenever an episode has been saved or labelled."""
        parts = self._parts
        if not self._goal and (saved := parts.recorder.last_saved) not in (None, self._told):
            self._told = saved
            parts.worker.submit(partial(parts.deployment.tell_verdict, self.get_logger().info), quietly=True)

    def _now(self) -> int:
        return int(self.get_clock().now().nanoseconds)


def main() -> int:
    sys.setswitchinterval(1e-4)  # A query changes threads four times, and each could wait 5 ms for its turn.
    return run_node(Executor)
