"""Runs one episode, homes the arm or recovers it, and prints the result."""

from typing import Literal

from pydantic import Field
from std_srvs.srv import Trigger

from pav_core.arm.live.request import MAX_EPISODE_STEPS
from pav_core.records.errors import ErrorCode, PavError
from pav_core.records.settings import Settings
from pav_msgs.action import ExecuteTask
from pav_msgs.msg import RobotStatus
from pav_ros.common.rig import Rig
from pav_ros.common.tool import run_tool
from pav_ros.executor.peers import BRIDGE_TOPIC


class SendSettings(Settings):
    """Sends one goal to the running launch. The arm stops if this program is interrupted or killed."""

    goal: Literal["episode", "home", "recover", ""] = Field(
        "",
        description="episode runs the launch's task once, home homes the arm, recover clears a reflex stop",
    )
    max_steps: int = Field(
        0, ge=0, le=MAX_EPISODE_STEPS, description="steps: the episode's limit; 0 takes the launch's"
    )
    selector: str = Field("", description="The episode's selector; empty takes the launch's")


def send(rig: Rig, settings: SendSettings) -> int:
    if not settings.goal:
        raise PavError("No goal is named", "Give goal:=episode, goal:=home or goal:=recover")
    if settings.goal == "episode":
        return _run_episode(rig, settings)
    if unused := settings.model_fields_set - {"goal"}:
        raise PavError(f"{min(unused)} does not apply to goal:={settings.goal}", "Leave it out")
    return _home(rig) if settings.goal == "home" else _recover(rig)


def _run_episode(rig: Rig, settings: SendSettings) -> int:
    print("Running one episode. Ctrl-C stops the arm.", flush=True)
    result = rig.run(ExecuteTask.Goal(max_steps=settings.max_steps, selector=settings.selector, seed=-1))
    code = f" ({ErrorCode(result.error_code).name})" if result.error_code else ""
    print(f"{result.outcome}{code} after {result.steps} steps and {result.queries} queries: {result.reason}")
    if result.steps and rig.recorder:
        print(f"Bag: {rig.saved_bag(result.episode_id)}")
    return int(result.outcome == "aborted")


def _home(rig: Rig) -> int:
    print("Homing. Ctrl-C stops the arm.", flush=True)
    result = rig.home()
    print("At the home pose." if result.success else f"Not at home: {result.reason}")
    return int(not result.success)


def _recover(rig: Rig) -> int:
    client = rig.node.create_client(Trigger, "/pav/recover")
    # DDS announces readers in order, so a bridge that reaches this one can answer the client.
    statuses: list[RobotStatus] = []
    rig.node.create_subscription(RobotStatus, BRIDGE_TOPIC, statuses.append, 1)
    rig.wait(lambda: statuses, "the bridge")
    reply = rig.call(client, Trigger.Request())
    print(reply.message)
    return int(not reply.success)


def main() -> int:
    return run_tool("send", SendSettings, send)
