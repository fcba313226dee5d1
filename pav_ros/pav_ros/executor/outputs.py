"""What the executor publishes: commands for the arm, and the record of each episode."""

from builtin_interfaces.msg import Duration, Time
from rclpy.node import Node
from std_msgs.msg import Float64
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from pav_core.execution.live import Event
from pav_core.motion.safety import Safety
from pav_core.motion.stream import Stamped
from pav_core.records.episode import Decision, EpisodeInfo, ExecutedStep, Outcome
from pav_core.rollouts import messages
from pav_msgs import msg

_FIRST_POINT = 1_000_000
"""ns from the stamp: a first point at zero is the convention for a jump, which this is not."""


def trajectory_message(stamped: Stamped, joint_names: list[str]) -> JointTrajectory:
    period, *knots = stamped.trajectory
    message = JointTrajectory(joint_names=joint_names)
    # A zero stamp would mean "on arrival", and a simulated clock can be that near its start.
    stamp = max(stamped.start - _FIRST_POINT, 1)
    message.header.stamp = Time(sec=stamp // 10**9, nanosec=stamp % 10**9)
    for index, (position, velocity, acceleration) in enumerate(zip(*knots, strict=True)):
        if (time := stamped.start - stamp + index * round(period * 1e9)) >= 0:
            point = JointTrajectoryPoint(
                positions=position.tolist(),
                velocities=velocity.tolist(),
                accelerations=acceleration.tolist(),
                time_from_start=Duration(sec=time // 10**9, nanosec=time % 10**9),
            )
            message.points.append(point)
    return message


class ArmTopics:
    """In a dry run the topics exist and stay silent."""

    def __init__(self, node: Node, safety: Safety) -> None:
        self.at_rest = 0
        """ns: when the last trajectory ends."""
        self._safety = safety
        self._targets = node.create_publisher(JointTrajectory, "/pav/joint_targets", 10)
        self._gripper = node.create_publisher(Float64, "/pav/gripper_target", 10)

    def move(self, stamped: Stamped) -> None:
        if not self._safety.dry_run:
            self._targets.publish(trajectory_message(stamped, self._safety.robot.joint_names))
            self.at_rest = stamped.end

    def grip(self, closed: float) -> None:
        if not self._safety.dry_run:
            self._gripper.publish(Float64(data=closed))


class RecordTopics:
    def __init__(self, node: Node) -> None:
        self._clock = node.get_clock()
        self._episodes = node.create_publisher(msg.Episode, messages.EPISODE_TOPIC, 100)
        self._decisions = node.create_publisher(msg.Decision, messages.DECISION_TOPIC, 100)
        self._steps = node.create_publisher(msg.Step, messages.STEP_TOPIC, 100)
        self._boundaries = node.create_publisher(msg.Boundary, messages.BOUNDARY_TOPIC, 100)
        self._counts = messages.Counts()

    @property
    def all_heard(self) -> bool:
        publishers = (self._episodes, self._decisions, self._steps, self._boundaries)
        return all(publisher.get_subscription_count() for publisher in publishers)

    def start(self, info: EpisodeInfo) -> None:
        self._counts = messages.Counts()
        self._episodes.publish(messages.pack_start(info, self._clock.now().nanoseconds))

    def add(self, episode_id: str, event: Event) -> None:
        now, counts = self._clock.now().nanoseconds, self._counts
        if isinstance(event, Decision):
            self._decisions.publish(messages.pack_decision(episode_id, event, now))
            self._counts = counts._replace(decisions=counts.decisions + 1)
        elif isinstance(event, ExecutedStep):
            self._steps.publish(messages.pack_step(episode_id, event, now))
            self._counts = counts._replace(steps=counts.steps + 1)
        else:
            self._boundaries.publish(messages.pack_boundary(episode_id, event, now))
            self._counts = counts._replace(boundaries=counts.boundaries + 1)

    def end(self, info: EpisodeInfo, outcome: Outcome, reason: str) -> messages.Counts:
        now = self._clock.now().nanoseconds
        self._episodes.publish(messages.pack_end(info, outcome, reason, self._counts, now))
        return self._counts
