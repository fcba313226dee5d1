"""Real ROS 2 for the tests: on loopback only, and in a domain that no other test process uses."""

from collections.abc import Iterator

import pytest
from harness import Processes, Ros, private_domain


@pytest.fixture(scope="session", autouse=True)
def ros_domain() -> Iterator[int]:
    with private_domain() as domain:
        yield domain


@pytest.fixture
def ros() -> Iterator[Ros]:
    with Ros() as ros:
        yield ros


@pytest.fixture
def processes(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Processes]:
    """Their output is shown when the test fails."""
    with Processes(tmp_path_factory.mktemp("logs")) as processes:
        yield processes
