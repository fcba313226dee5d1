"""The least of an operator's tool: it runs one long episode."""

import sys

from pav_core.records.settings import Settings
from pav_msgs.action import ExecuteTask
from pav_ros.common.tool import run_tool

if __name__ == "__main__":
    sys.exit(
        run_tool("one_goal", Settings, lambda rig, _: rig.run(ExecuteTask.Goal(max_steps=2000)).error_code)
    )
