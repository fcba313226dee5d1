"""The topics, services and actions, and the definitions of pav_msgs."""

from pathlib import Path
from typing import NamedTuple

from ament_index_python import get_package_share_directory

from pav_ros.reference.tables import document, table


class Endpoint(NamedTuple):
    name: str
    kind: str
    source: str
    meaning: str


_IMAGE, _TRIGGER = "sensor_msgs/msg/Image", "std_srvs/srv/Trigger"
_SIMULATED_ONLY = "The same, but served only by the executor of a simulated launch."
ENDPOINTS = [
    Endpoint("/pav/execute_task", "pav_msgs/action/ExecuteTask", "executor", "Runs one episode."),
    Endpoint("/pav/home", "pav_msgs/action/Home", "executor", "Opens the hand and moves to `home`."),
    Endpoint("/pav/simulated/execute_task", "pav_msgs/action/ExecuteTask", "executor", _SIMULATED_ONLY),
    Endpoint("/pav/simulated/home", "pav_msgs/action/Home", "executor", _SIMULATED_ONLY),
    Endpoint("/pav/end_episode", "pav_msgs/srv/EndEpisode", "executor", "Ends the episode with an outcome."),
    Endpoint("/pav/label", "pav_msgs/srv/SetLabel", "recorder", "Labels a finished episode."),
    Endpoint("/pav/recover", _TRIGGER, "the bridge", "Clears a Franka's reflex stop. The arm then holds."),
    Endpoint("/pav/episode", "pav_msgs/msg/Episode", "executor", "An episode's start and end."),
    Endpoint("/pav/decision", "pav_msgs/msg/Decision", "executor", "Each query and its horizon."),
    Endpoint("/pav/episode_details", "pav_msgs/msg/EpisodeDetails", "executor", "Its conditions."),
    Endpoint(
        "/pav/episode_notes", "pav_msgs/msg/EpisodeNotes", "executor", "What `learn` drew, and the arm."
    ),
    Endpoint("/pav/choice", "pav_msgs/msg/Choice", "executor", "A decision's chances, value and alarm."),
    Endpoint("/pav/reason", "pav_msgs/msg/Reason", "executor", "Why a decision was taken, in words."),
    Endpoint("/pav/check", "pav_msgs/msg/Check", "executor", "A look in mid-chunk, and whether it cut."),
    Endpoint("/pav/step", "pav_msgs/msg/Step", "executor", "Each executed action."),
    Endpoint("/pav/boundary", "pav_msgs/msg/Boundary", "executor", "The scene between blocks."),
    Endpoint(
        "/pav/joint_targets",
        "trajectory_msgs/msg/JointTrajectory",
        "executor",
        "The arm's command. On a real robot the launch remaps it to the controller's topic.",
    ),
    Endpoint("/pav/gripper_target", "std_msgs/msg/Float64", "executor", "0 opens the hand and 1 closes it."),
    Endpoint(
        "/diagnostics",
        "diagnostic_msgs/msg/DiagnosticArray",
        "executor",
        "Its state and last fault, and what would keep a goal from starting.",
    ),
    Endpoint("/pav/executor_status", "pav_msgs/msg/ExecutorStatus", "executor", "Loading or ready."),
    Endpoint("/pav/heartbeat", "pav_msgs/msg/Heartbeat", "a goal's sender", "The arm stops when it ceases."),
    Endpoint("/pav/robot_status", "pav_msgs/msg/RobotStatus", "the bridge", "Whether the arm may move."),
    Endpoint("/pav/recorder_status", "pav_msgs/msg/RecorderStatus", "recorder", "The disk and the last bag."),
    Endpoint("/pav/markers", "visualization_msgs/msg/MarkerArray", "monitor", "See [Markers](#markers)."),
    Endpoint("/pav/view/CAMERA", _IMAGE, "monitor", "What the policy sees, at each block boundary."),
    Endpoint(
        "/pav/blind", "std_msgs/msg/Empty", "trials", "While it has a publisher, RViz hides the selector."
    ),
    Endpoint(
        "/pav/verdict",
        "pav_msgs/msg/Verdict",
        "franka_sim, or your detector",
        "Whether the task is done. The simulator sends it at 15 Hz, unless `judge:=false`.",
    ),
    Endpoint("/pav/reset_scene", "pav_msgs/srv/ResetScene", "franka_sim", "Sets up the scene of a seed."),
    Endpoint("/franka_sim/reflex", _TRIGGER, "franka_sim", "Causes a reflex stop, as a collision does."),
    Endpoint("/franka_sim/guide", "sensor_msgs/msg/JointState", "you", "Moves a stopped simulated arm."),
    Endpoint(
        "/camera/CAMERA/image_raw",
        _IMAGE,
        "a camera's driver, or franka_sim",
        "`front`, `wrist` and `side`, which are simulated in 224x224 at 15 Hz. The simulator also draws "
        "`overview`, in 640x480 at 30 Hz, while it has a subscriber.",
    ),
    Endpoint(
        "/joint_states",
        "sensor_msgs/msg/JointState",
        "the arm's driver, or franka_sim",
        "The arm and the fingers; simulated at 30 Hz.",
    ),
]
MARKERS = {
    "arm": "The measured pose, drawn from the published kinematics. It needs no URDF or TF.",
    "proposed": "The fingertips' path in the newest chunk: thick up to the cut, with a bead after each "
    "block. A block is teal above the threshold, amber at it, red below, and blue where there are no scores.",
    "cut": "Where the arm will look again, and the horizon. In magenta, where a surprise cut a prefix.",
    "executed": "Where the fingertips were in the last 450 steps.",
    "scores": "The score of each block's prefix, from 0 to 1, and the threshold as a line.",
    "horizons": "The horizons of the episode's last 40 queries.",
    "status": "Instruction, selector, step and outcome; the chance of success; in red, the alarm.",
}


def page() -> str:
    rows = [(f"`{one.name}`", _linked(one.kind), one.source, one.meaning) for one in ENDPOINTS]
    blocks = [table(("Name", "Type", "From", "Meaning"), rows), "## Markers"]
    blocks.append(table(("Namespace", "Shows"), ((f"`{name}`", text) for name, text in MARKERS.items())))
    blocks.append("## Definitions")
    share = Path(get_package_share_directory("pav_msgs"))
    for kind in ("action", "srv", "msg"):
        for path in sorted(share.glob(f"{kind}/*.{kind}")):
            blocks += [f"### {path.stem}", f"```text\n{path.read_text(encoding='utf-8').strip()}\n```"]
    return document("Topics, services and actions", *blocks)


def _linked(kind: str) -> str:
    name = kind.rpartition("/")[2]
    return f"[`{kind}`](#{name.lower()})" if kind.startswith("pav_msgs/") else f"`{kind}`"
