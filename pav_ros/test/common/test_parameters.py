"""Parameters as the real ROS parses them, into a settings model."""

from contextlib import contextmanager

import pytest
from rclpy.node import Node

from pav_core.records.errors import PavError
from pav_core.records.given import Given
from pav_ros.common.parameters import read_parameters
from pav_ros.recorder.node import RecorderSettings


@contextmanager
def node_with(ros, *arguments):
    node = Node("reader", context=ros.node.context, cli_args=["--ros-args", *arguments])
    yield node
    node.destroy_node()


def test_an_empty_list_is_a_value(ros, tmp_path):
    file = tmp_path / "params.yaml"
    file.write_text("reader:\n  ros__parameters:\n    extra_topics: []\n")
    for arguments in (["-p", "extra_topics:=[]"], ["--params-file", str(file)]):
        with node_with(ros, *arguments) as node:
            assert read_parameters(node, RecorderSettings).extra_topics == []
    with node_with(ros, "-p", "min_free_gb:=[]") as node, pytest.raises(PavError, match="has no value"):
        read_parameters(node, RecorderSettings)


def test_a_tools_word_outranks_a_ros_parameter_and_says_so(ros, caplog):
    with node_with(ros, "-p", "min_free_gb:=3") as node:
        assert read_parameters(node, RecorderSettings, Given.of_words(["Min-Free-GB:=4"])).min_free_gb == 4
    assert "in place of 3" in caplog.text
