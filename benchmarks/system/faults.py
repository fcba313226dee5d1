"""The kinds of fault that fault_campaign.py injects, and the rig that it injects them into."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from action_msgs.msg import GoalStatus, GoalStatusArray
from controller_manager_msgs.srv import SwitchController
from harness import Process, Processes, Ros, wait_for
from light_rig import LightDriver, default_angles, repeating, start_tool, wait_until_ready, with_positions
from plain_robot import Run
from rclpy.qos import qos_profile_action_status_default
from sensor_msgs.msg import Image
from std_msgs.msg import Float64
from std_srvs.srv import Trigger
from stopping import sweep
from trajectory_msgs.msg import JointTrajectory

from pav_core.policies.fake_server import FakePolicyServer
from pav_core.records.errors import ErrorCode
from pav_core.records.observation import CAMERAS
from pav_msgs.msg import Episode, ExecutorStatus, RecorderStatus, RobotStatus
from pav_msgs.srv import EndEpisode
from pav_ros.common.presence import EXECUTOR_TOPIC, LATCHED
from pav_ros.franka_sim.arm import OTHER_CONTROLLER

HORIZON = 12
TABLE = {"fr3": 0.19, "ur5e": 0.19, "so101": 0.12}
"""m under the fingertips' sweep: far enough for full speed, and near enough that a plunge is refused."""
PAUSE = 0.4
"""s: the longest that the real FR3 driver's state was seen to pause."""


class Bench:
    """The executor, the bridge and the recorder with their default limits. The FR3 has finger pads."""

    def __init__(
        self,
        ros: Ros,
        processes: Processes,
        server: FakePolicyServer,
        rollouts: Path,
        start_timeout: float = 1.0,
        robot: str = "fr3",
    ) -> None:
        """A short `start_timeout` only makes a refusal come sooner."""
        self._start_timeout = start_timeout
        self.ros, self.processes, self.server, self.rollouts = ros, processes, server, rollouts
        self.driver = LightDriver(ros, robot=robot, **{"gripper_width": 0.072} if robot == "fr3" else {})
        self.statuses = ros.listen(RobotStatus, "/pav/robot_status")
        self.recorder = ros.listen(RecorderStatus, "/pav/recorder_status")
        self.episodes = ros.listen(Episode, "/pav/episode")
        self.rng = np.random.default_rng(0)
        self.run: Run | None = None
        self._found: Process | None = None
        self.due = 0.0
        """When the fault came about."""
        self.nodes = {name: self.start(name) for name in ("bridge", "recorder", "executor")}

    def start(self, name: str) -> Process:
        if name == "executor":
            settings = {
                "policy": self.server.url,
                "selector": f"fixed:{HORIZON}",
                "start_timeout": self._start_timeout,
            }
            robot = self.driver.robot
            height = float(robot.chain.position(robot.home)[2])
            settings["safety.workspace.table_height"] = height - TABLE[robot.name]
            return self.driver.start_executor(self.processes, needs_recorder=True, **settings)
        if name == "recorder":
            return self.processes.node(name, rollouts=self.rollouts, min_free_gb=0.1)
        return self.driver.start_bridge(self.processes) if name != "tool" else start_tool(self.processes)

    def settle(self) -> None:
        executor = self.nodes["executor"]
        if executor is not self._found:  # The client still knows a killed one, and would send its goal there.
            executor.wait_for_output("Ready for goals")
            lives = self.ros.listen(ExecutorStatus, EXECUTOR_TOPIC, LATCHED)
            wait_for(lambda: any(f" {executor.pid} " in life.process for life in lives), "the new executor")
            self._found = executor
        wait_until_ready(self.statuses)
        wait_for(lambda: self.recorder and self.recorder[-1].ready, "the recorder")


Injection = Callable[[Bench], AbstractContextManager[None]]


@dataclass(frozen=True)
class Fault:
    inject: Injection
    """The fault lasts while its block does."""
    bound: float
    """s from the fault to rest."""
    codes: tuple[ErrorCode, ...]
    """What the result may say. Empty where there is none."""
    early: bool = False
    """Whether it may also come before the goal."""
    weight: int = 4
    """Less for those that take long, or cost a new process."""
    robots: tuple[str, ...] = ("fr3", "ur5e", "so101")


def tampering(source: str, make: Callable[[Bench], Callable[[Any], Any]]) -> Injection:
    @contextmanager
    def inject(bench: Bench) -> Iterator[None]:
        bench.driver.tamper[str(bench.rng.choice(CAMERAS)) if source == "camera" else source] = make(bench)
        yield
        bench.driver.tamper.clear()

    return inject


def dropping(source: str) -> Injection:
    return tampering(source, lambda _: lambda message: None)


def freezing(source: str, field: str) -> Injection:
    """The fault comes about with the last message that is true."""

    def make(bench: Bench) -> Callable[[Any], Any]:
        repeat, injected = repeating(field), bench.due

        def freeze(message: Any) -> Any:
            bench.due = time.time() if bench.due == injected else bench.due
            return repeat(message)

        return freeze

    return tampering(source, make)


def without_fingers(message: Any) -> Any:
    message.name, message.position = message.name[:-1], message.position[:-1]
    return message


def with_fewer_positions(message: Any) -> Any:
    message.name, message.position = [*message.name, "second_finger"], message.position[:-1]
    return message


def from_another_clock(message: Any) -> Any:
    stamp = type(message.header.stamp)(sec=message.header.stamp.sec - 100)
    message.header.stamp = stamp
    return message


def cut_short(message: Any) -> Any:
    message.data = message.data[:-1]
    return message


def one_joint(bench: Bench, offset: float) -> Callable[[Any], Any]:
    joints = bench.driver.robot.joints
    offsets = np.where(np.arange(joints + 1) == bench.rng.integers(1, joints - 1), offset, 0)
    return with_positions(lambda true: true + offsets)


def signalling(name: str, number: signal.Signals) -> Injection:
    @contextmanager
    def inject(bench: Bench) -> Iterator[None]:
        process = bench.nodes[name]
        process.send_signal(number)
        if (name, number) == ("executor", signal.SIGSTOP):
            time.sleep(3.2)
            process.send_signal(signal.SIGCONT)
        yield
        if number == signal.SIGSTOP:
            process.send_signal(signal.SIGCONT)
            return
        if (status := process.wait(60)) and number == signal.SIGINT:
            raise RuntimeError(f"Ctrl-C gave {name} the exit status {status}")
        if name != "tool":
            bench.nodes[name] = bench.start(name)

    return inject


def replying(spoil: Callable[[Bench, np.ndarray], Any]) -> Injection:
    @contextmanager
    def inject(bench: Bench) -> Iterator[None]:
        def script(request: dict) -> dict:
            bench.due = time.time()
            return {"actions": spoil(bench, sweep(request)["actions"])}

        bench.server.script = script
        yield
        bench.server.script = sweep

    return inject


def adding(value: float, column: int) -> Injection:
    def spoil(bench: Bench, chunk: np.ndarray) -> np.ndarray:
        chunk[bench.rng.integers(len(chunk)), column] += value
        return chunk

    return replying(spoil)


def into_the_table(bench: Bench, chunk: np.ndarray) -> np.ndarray:
    chunk[:, 1] += 0.15 * np.minimum(np.arange(1, len(chunk) + 1), 7)
    return chunk


def pause_driver(bench: Bench) -> None:
    """The robot's state stands still for a moment, alone or with the joint states."""
    sources = ["state", "joints"][: bench.rng.integers(1, 3)]
    bench.driver.tamper |= dict.fromkeys(sources, lambda message: None)
    bench.driver.pass_time(PAUSE)
    bench.driver.tamper.clear()


def go_on(bench: Bench, commands: int) -> None:
    """After something that is no fault, the episode must go on."""
    sent = len(bench.driver.commands)
    wait_for(lambda: len(bench.driver.commands) > sent + commands or bench.run.is_over, "the arm to go on")


@contextmanager
def pausing_driver(bench: Bench) -> Iterator[None]:
    pause_driver(bench)
    go_on(bench, 5)
    with cancel(bench):
        yield


@contextmanager
def slowing_driver(bench: Bench) -> Iterator[None]:
    """The operator moves a UR's speed slider down, and up again."""
    for scaling in (bench.rng.uniform(0.2, 0.8), 1.0):
        bench.driver.arm.speed_scaling = scaling
        go_on(bench, 10)
    with cancel(bench):
        yield


@contextmanager
def other_controller(bench: Bench) -> Iterator[None]:
    def switch(stop: str, start: str) -> None:
        names = {"deactivate_controllers": [stop], "activate_controllers": [start]}
        bench.ros.call(SwitchController, "/controller_manager/switch_controller", **names)

    switch(own := bench.driver.profile.controller, OTHER_CONTROLLER)
    yield
    switch(OTHER_CONTROLLER, own)


def publishing(kind: type, topic: Callable[[Bench], str], qos: Any = 1, *messages: Any) -> Injection:
    @contextmanager
    def inject(bench: Bench) -> Iterator[None]:
        publisher = bench.ros.ask(bench.ros.node.create_publisher, kind, topic(bench), qos)
        for message in messages[:1]:
            publisher.publish(message)
        yield
        for message in messages[1:]:
            publisher.publish(message)
            bench.settle()
        bench.ros.ask(bench.ros.node.destroy_publisher, publisher)

    return inject


@contextmanager
def cancel(bench: Bench) -> Iterator[None]:
    bench.due = time.time()
    bench.run.handle.cancel_goal_async()
    yield


@contextmanager
def operators_abort(bench: Bench) -> Iterator[None]:
    bench.ros.call(EndEpisode, "/pav/end_episode", outcome="aborted")
    yield


@contextmanager
def dead_server(bench: Bench) -> Iterator[None]:
    bench.server.stop()
    yield
    bench.server.start()


@contextmanager
def reflex(bench: Bench) -> Iterator[None]:
    bench.driver.arm.reflex("asked for")
    yield
    wait_for(lambda: not bench.statuses[-1].ready, "the bridge to notice")
    if not (reply := bench.ros.call(Trigger, "/pav/recover")).success:
        raise RuntimeError(reply.message)


@contextmanager
def protective_stop(bench: Bench) -> Iterator[None]:
    bench.driver.arm.stop("asked for")
    yield
    wait_for(lambda: not bench.statuses[-1].ready, "the bridge to notice")
    bench.driver.arm.resume()


@contextmanager
def second_executor(bench: Bench) -> Iterator[None]:
    """It must give way, and leave the episode running; that is then cancelled."""
    second = bench.start("executor")
    if second.wait(60) != 1 or f"process {bench.nodes['executor'].pid} " not in second.output:
        raise RuntimeError(f"The second executor did not give way: {second.output}")
    with cancel(bench):
        yield


E = ErrorCode
ENDED = 0.5
"""s: the target for a fault that ends data, or brings another master."""
FALSE = 1.5
"""s: the bound for one that falsifies data."""
_FALSE_JOINTS = (E.JOINTS_FALSE, E.ARM_NOT_FOLLOWING, E.UNSAFE_CHUNK)
_STOPPED = (E.ROBOT_NOT_READY, E.ARM_NOT_FOLLOWING)
_RUNNING = GoalStatusArray(status_list=[GoalStatus(status=GoalStatus.STATUS_EXECUTING)])
GROUPS = {
    "data ends": {
        "camera silent": Fault(dropping("camera"), ENDED, (E.CAMERA_LOST,), early=True),
        "camera repeats a stamp": Fault(freezing("camera", "header"), ENDED, (E.CAMERA_LOST,)),
        "joints silent": Fault(dropping("joints"), ENDED, (E.JOINTS_LOST,), early=True),
        "fingers silent": Fault(tampering("joints", lambda _: without_fingers), ENDED, (E.JOINTS_LOST,)),
        "robot state silent": Fault(dropping("state"), ENDED, (E.ROBOT_NOT_READY,), early=True),
        "reflex": Fault(reflex, ENDED, _STOPPED, robots=("fr3",)),
        "protective stop": Fault(protective_stop, ENDED, _STOPPED, robots=("ur5e", "so101")),
        "speed slider": Fault(slowing_driver, ENDED, (E.CANCELLED,), robots=("ur5e",)),
        "driver pauses": Fault(pausing_driver, ENDED, (E.CANCELLED,)),
        "more names than positions": Fault(
            tampering("joints", lambda _: with_fewer_positions), ENDED, (E.JOINTS_LOST,), early=True
        ),
        "policy server dies": Fault(dead_server, ENDED, (E.POLICY_LOST,)),
        "cancel": Fault(cancel, ENDED, (E.CANCELLED,)),
        "operator's abort": Fault(operators_abort, ENDED, (E.CANCELLED,)),
        "bridge suspended": Fault(signalling("bridge", signal.SIGSTOP), ENDED, (E.BRIDGE_LOST,)),
        "bridge Ctrl-C": Fault(signalling("bridge", signal.SIGINT), ENDED, (E.BRIDGE_LOST,), weight=1),
        "executor Ctrl-C": Fault(signalling("executor", signal.SIGINT), ENDED, (E.INTERRUPTED,), weight=1),
        "executor kill -9": Fault(signalling("executor", signal.SIGKILL), ENDED, (), weight=1),
        "executor suspended": Fault(
            signalling("executor", signal.SIGSTOP), ENDED, (E.CLOCK_FAULT,), weight=1
        ),
        "tool kill -9": Fault(signalling("tool", signal.SIGKILL), ENDED, (), weight=1),
    },
    "data is false": {
        "default angles": Fault(
            tampering("joints", lambda bench: default_angles(bench.driver.robot)),
            FALSE,
            _FALSE_JOINTS,
            True,
        ),
        "joints frozen": Fault(freezing("joints", "position"), FALSE, _FALSE_JOINTS),
        "a joint 0.05 rad off": Fault(
            tampering("joints", lambda b: one_joint(b, 0.05)), FALSE, _FALSE_JOINTS, True
        ),
        "a joint NaN": Fault(
            tampering("joints", lambda b: one_joint(b, np.nan)), FALSE, (E.JOINTS_FALSE,), True
        ),
        "fingers at zero": Fault(
            tampering("joints", lambda _: with_positions(lambda true: [*true[:7], 0])),
            FALSE,
            (E.JOINTS_FALSE,),
            True,
            robots=("fr3",),
        ),
        "camera frozen": Fault(freezing("camera", "data"), FALSE, (E.CAMERA_FROZEN,)),
        "camera on another clock": Fault(
            tampering("camera", lambda _: from_another_clock), FALSE, (E.CLOCK_FAULT,), True
        ),
        "frames cut short": Fault(tampering("camera", lambda _: cut_short), FALSE, (E.BAD_IMAGE,)),
        "controller deaf": Fault(dropping("commands"), FALSE, (E.ARM_NOT_FOLLOWING,)),
        "chunk with NaN": Fault(adding(np.nan, 2), FALSE, (E.UNSAFE_CHUNK,)),
        "chunk with a leap": Fault(adding(0.6, 2), FALSE, (E.UNSAFE_CHUNK,)),
        "chunk into the table": Fault(replying(into_the_table), FALSE, (E.OUTSIDE_WORKSPACE,)),
        "two cameras on a topic": Fault(
            publishing(Image, lambda bench: f"/camera/{bench.rng.choice(CAMERAS)}/image_raw"),
            FALSE,
            (E.BAD_IMAGE,),
        ),
        "another controller": Fault(
            other_controller, FALSE, (E.OTHER_MASTER, E.ARM_NOT_FOLLOWING), robots=("fr3",)
        ),
        "reply of text": Fault(replying(lambda *_: "actions"), FALSE, (E.POLICY_FAILED,)),
    },
    "another master": {
        "publisher for the arm": Fault(
            publishing(JointTrajectory, lambda bench: bench.driver.profile.trajectory_topic),
            ENDED,
            (E.OTHER_MASTER,),
            True,
        ),
        "publisher for the hand": Fault(
            publishing(Float64, lambda _: "/pav/gripper_target"), ENDED, (E.OTHER_MASTER,), True
        ),
        "second bridge": Fault(
            publishing(RobotStatus, lambda _: "/pav/robot_status"), ENDED, (E.OTHER_MASTER,), True
        ),
        "MoveIt goal": Fault(
            publishing(
                GoalStatusArray,
                lambda bench: f"/{bench.driver.profile.controller}/follow_joint_trajectory/_action/status",
                qos_profile_action_status_default,
                _RUNNING,
                GoalStatusArray(),
            ),
            ENDED,
            (E.OTHER_MASTER,),
            True,
        ),
        "second executor": Fault(second_executor, ENDED, (E.CANCELLED,), weight=1),
    },
    "recorder": {
        "recorder kill -9": Fault(
            signalling("recorder", signal.SIGKILL), 5.5, (E.RECORDER_FAILED,), weight=1
        ),
    },
}
FAULTS = {name: fault for group in GROUPS.values() for name, fault in group.items()}
