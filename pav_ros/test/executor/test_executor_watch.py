"""The cut and the alarm of a trained verifier, on real DDS."""

from itertools import cycle
from pathlib import Path

import numpy as np
from harness import Processes, Ros, wait_for
from plain_robot import STATED, PlainRobot, Run
from sensor_msgs.msg import Image
from watched_world import BASELINE, BLUE, PAV, RED, train, view

from pav_core.policies.fake_server import FakePolicyServer, ramp
from pav_core.records.errors import ErrorCode
from pav_core.records.observation import CAMERAS
from pav_msgs import msg


def test_a_pushed_cube_cuts_the_prefix_and_a_lost_episode_is_stopped(
    ros: Ros, processes: Processes, tmp_path: Path
) -> None:
    frame = Image(height=224, width=224, encoding="rgb8", step=3 * 224)

    def show(place: int, colour: tuple[int, int, int] = RED) -> None:
        frame.data = view(place, colour).repeat(4, axis=0).repeat(4, axis=1).tobytes()

    show(15)
    robot = PlainRobot(ros, {f"/camera/{camera}/image_raw": (frame, 1) for camera in CAMERAS})
    checks, choices = ros.listen(msg.Check, "/pav/check"), ros.listen(msg.Choice, "/pav/choice")
    with FakePolicyServer() as server:
        server.script = lambda request: {"actions": ramp(request, 0)[:BASELINE]}
        executor = processes.node("executor", policy=server.url, verifier=train(tmp_path), **STATED)
        executor.wait_for_output("Ready for goals")
        run = Run(ros, selector=PAV, instruction="go", max_steps=2000)
        wait_for(lambda: any(not check.skipped for check in checks), "a check")
        assert not any(check.cut for check in checks)

        # On a loaded machine a check may be skipped, or come after its prefix.
        for place in cycle((21, 15)):
            show(place)
            run.reach(run.feedback[-1].step + 7)
            if cuts := [check.step for check in checks if check.cut]:
                break
        wait_for(lambda: choices and choices[-1].step >= cuts[0], "the next query")
        asked = np.array([choice.step for choice in choices])
        assert asked[asked >= cuts[0]][0] - asked[asked < cuts[0]][-1] < BASELINE

        run.handle.cancel_goal_async()
        assert run.result.error_code == run.result.CANCELLED

        show(15)
        run = Run(ros, selector=f"{PAV},stop=true", instruction="go", max_steps=2000).reach(1)
        show(15, BLUE)
        result = run.result
    assert (result.outcome, result.error_code) == ("aborted", ErrorCode.ALARM)
    assert f"The alarm stopped the episode at step {result.steps}" in result.reason
    alarms = wait_for(lambda: [one for one in choices if one.alarm and one.episode_id == result.episode_id])
    assert [choice.step for choice in alarms] == [result.steps]
    assert not np.any(robot.targets[-1].points[-1].velocities)
