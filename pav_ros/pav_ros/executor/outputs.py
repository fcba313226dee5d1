"""What the executor publishes: commands for the arm, and the record of each episode."""

from builtin_interfaces.msg import Duration, Time
from rclpy.node import Node
from std_msgs.msg import Float64
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from pav_core.arm.live.driver import Event
from pav_core.arm.live.peers import check_sole_master
from pav_core.arm.motion.hand_column import HandColumn
from pav_core.arm.motion.safety import Safety
from pav_core.arm.motion.stream import Stamped
from pav_core.arm.robot.sensors import Sensors
from pav_core.records.episode import EpisodeInfo, Outcome
from pav_core.rollouts import messages
from pav_msgs import msg
from pav_ros.common.presence import BLIND_TOPIC
from pav_ros.common.running import other_publishers
from pav_ros.executor.peers import BRIDGE_TOPIC

TARGET_TOPIC = "/pav/joint_targets"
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

    def __init__(self, node: Node, safety: Safety, sensors: Sensors) -> None:
        self.last_sent: Stamped | None = None
        self._node = node
        self._safety = safety
        self._sensors = sensors
        self._targets = node.create_publisher(JointTrajectory, TARGET_TOPIC, 10)
        self._gripper = node.create_publisher(Float64, "/pav/gripper_target", 10)
        self._hand = HandColumn(safety.robot.hand) if safety.robot.file.hand_is_in_controller else None
        self._running: Stamped | None = None

    def begin(self) -> None:
        """Call when a goal starts, before its first command."""
        self._running = None
        if self._hand:
            self._hand.begin(self._sensors.hand_position)

    def move(self, stamped: Stamped) -> None:
        if self._safety.dry_run:
            return
        self.last_sent = self._running = stamped
        now, clock = self._node.get_clock().now().nanoseconds, self._sensors.clock
        if self._hand:
            stamped = self._hand.extend(stamped, self._sensors.hand_position, clock.time(now))
        # The controller starts each message at the present time, however far its own clock has fallen behind.
        stamped = stamped._replace(start=stamped.start + clock.lag(now))
        self._targets.publish(trajectory_message(stamped, self._safety.robot.file.controller_joints))

    def grip(self, closed: float) -> None:
        if self._safety.dry_run:
            return
        self._gripper.publish(Float64(data=closed))
        if self._hand and self._hand.wish(closed) and self._running:
            self.move(self._running)

    def check_master(self) -> None:
        """Raise while anything else could command the arm or the hand."""
        rivals = {one.topic_name: other_publishers(self._node, one) for one in (self._targets, self._gripper)}
        check_sole_master(rivals, self._node.count_publishers(BRIDGE_TOPIC))


class RecordTopics:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._clock = node.get_clock()
        self._publishers = {
            topic: node.create_publisher(
                getattr(msg, messages.TOPIC_TYPES[topic].rpartition("/")[2]), topic, 100
            )
            for topic in messages.LIVE_TOPICS
        }

    @property
    def all_heard(self) -> bool:
        return all(publisher.get_subscription_count() for publisher in self._publishers.values())

    def start(self, info: EpisodeInfo, *, is_dry_run: bool) -> None:
        self._narrator = messages.Narrator(info)
        now, is_blind = self._clock.now().nanoseconds, self._node.count_publishers(BLIND_TOPIC) > 0
        self._publish(self._narrator.start(now, is_dry_run=is_dry_run, is_blind=is_blind))

    def add(self, episode_id: str, event: Event) -> None:
        self._publish(self._narrator.tell(event, self._clock.now().nanoseconds))

    def end(self, info: EpisodeInfo, outcome: Outcome, reason: str) -> messages.Counts:
        self._publish(self._narrator.end(outcome, reason, self._clock.now().nanoseconds))
        return self._narrator.counts

    def _publish(self, told: list[tuple[str, bytes]]) -> None:
        for topic, data in told:
            self._publishers[topic].publish(data)
