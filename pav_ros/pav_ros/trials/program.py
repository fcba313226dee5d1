"""Leads an operator through a series of rollouts, or a blind comparison of selectors."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field
from std_msgs.msg import Empty

from pav_core.arm.live.request import MAX_EPISODE_STEPS, Request
from pav_core.control.learn.course import Course
from pav_core.control.learn.freezing import latest_courses
from pav_core.control.selectors.registry import parse_spec
from pav_core.control.selectors.spec import parse_baseline
from pav_core.evaluation.logbook import Logbook, Plan, locked
from pav_core.evaluation.trial_plan import (
    first_scene,
    is_learning,
    series_selectors,
    trained_since,
    with_baseline,
)
from pav_core.records.errors import PavError
from pav_core.records.settings import Settings
from pav_core.rollouts.summary import FolderIndex
from pav_core.verifier.card import read_card
from pav_ros.common.presence import BLIND_TOPIC
from pav_ros.common.rig import Rig
from pav_ros.common.tool import run_tool
from pav_ros.executor.deployed import executor_parameters, executor_settings
from pav_ros.executor.settings import ExecutorSettings
from pav_ros.trials.keyboard import Keyboard
from pav_ros.trials.session import Session

_BETWEEN_SELECTORS = re.compile(r"[,;](?!\s*[\w-]+\s*=)")  # A comma before `key=` is inside a selector.


def _listed(given: Any) -> Any:
    return _BETWEEN_SELECTORS.split(given.strip("[] ")) if isinstance(given, str) else given


def _distinct(given: list[str]) -> list[str]:
    selectors = [str(parse_spec(text.strip("'\" "))) for text in given if text.strip()]
    if not selectors or len(set(selectors)) < len(selectors):
        raise ValueError("name at least one selector, and each only once")
    return selectors


class TrialsSettings(Settings):
    """Leads an operator through a series of episodes. Several selectors make it a blind comparison.

    It runs where the recorder runs, in a terminal of its own. A larger `episodes` extends a series, and the
    verdict stays valid however often you do that. After an interruption it asks how the stopped trial went.
    A discarded trial comes again, and the report counts each selector's discarded trials.
    """

    episodes: int = Field(50, ge=1, le=5000, description="Labelled episodes for each selector")
    selector: str = Field("", description="One selector, such as `learn`; short for `selectors`")
    selectors: Annotated[list[str], BeforeValidator(_listed), AfterValidator(_distinct)] = Field(
        ["random"],
        max_length=10,
        description="Separated by commas, such as `pav,fixed:10`. The default is learn if the executor was "
        "launched with that, and explore if it has a verifier and a baseline",
    )
    baseline: str = Field(
        "",
        description="fixed:N, the horizon that you run today; empty takes the executor's or the verifier's, "
        "but then adds no selector to compare pav with",
    )
    task: str = Field("", description="The task's name; empty takes the executor's")
    instruction: str = Field("", description="What the policy is told; empty takes the task's")
    max_steps: int = Field(
        0, ge=0, le=MAX_EPISODE_STEPS, description="Control steps in an episode at most; 0 takes the task's"
    )
    name: str = Field(
        "",
        pattern=r"^(\w[\w.-]{0,79})?$",
        description="Of the series and its files; empty gives `learning`, `recording` or `comparison`",
    )
    seed: int = Field(
        -1,
        ge=-1,
        lt=2**30,
        description="The first scene's number; -1 keeps comparisons apart from the scenes of recordings",
    )


def lead(rig: Rig, settings: TrialsSettings) -> int:
    keyboard = Keyboard()
    named = _named_selectors(settings)
    print("Waiting for the executor and the recorder ...", flush=True)
    folder = Path(rig.wait_until_ready().folder)
    executor = executor_settings(rig)
    if not named and is_learning([executor.selector]):
        named = [executor.selector]
    comparing, learning = len(named) > 1, is_learning(named)
    name = settings.name or ("comparison" if comparing else "learning" if learning else "recording")
    path = folder / f"{name}.trials.json"
    if (
        rig.executor
        and executor.verifier
        and trained_since(Path(executor.verifier), rig.executor.started / 1e9)
    ):
        raise PavError(
            f"{executor.verifier} was trained after the executor loaded it", "Start the launch again"
        )
    plan = _plan(settings, named, executor)
    if not comparing:
        print(f"Recording {plan.task!r} with the selector {plan.selectors[0]}.")
    index = FolderIndex(folder) if learning else None

    def course() -> Course | None:
        courses = latest_courses(index) if index else []
        return next((course for _, course in courses if course.task == plan.task), None)

    def verdict() -> str:
        return now.advice() if (now := course()) else ""

    with locked(path), keyboard:
        logbook = Logbook(path, plan, settings.episodes)
        if comparing or learning:
            _hide_selectors(rig)
        finished = Session(rig, keyboard, logbook, verdict).lead()
    if not finished:
        print(f"Paused at {logbook.tally()}. The same command resumes.")
        return 0
    from pav_core.evaluation.conclusion import conclude, conclude_learning  # They take seconds to load.

    if learnt := course():
        conclude_learning(learnt.lesson(), path.with_name(name), simulated=rig.simulated)
    else:
        conclude(logbook, path.with_name(name), simulated=rig.simulated)
    return 0


def _hide_selectors(rig: Rig) -> None:
    rig.node.create_publisher(Empty, BLIND_TOPIC, 1)
    # DDS announces writers in order, so the executor knows this one once it has answered a newer client.
    executor_parameters(rig, ["selector"])


def _named_selectors(settings: TrialsSettings) -> list[str]:
    named = settings.selectors if "selectors" in settings.model_fields_set else []
    if settings.selector and named:
        raise PavError("Both selector and selectors are given", "Keep one")
    named = [str(parse_spec(settings.selector))] if settings.selector else named
    return with_baseline(named, parse_baseline(settings.baseline)) if settings.baseline else named


def _plan(settings: TrialsSettings, named: list[str], executor: ExecutorSettings) -> Plan:
    comparing = len(named) > 1
    if executor.dry_run:
        raise PavError("The executor is in a dry run, whose episodes have no outcome", "Launch it without")
    request = Request(settings.task, settings.instruction, "", settings.max_steps)
    request = request.completed(executor.default_request)
    card = read_card(Path(executor.verifier)) if executor.verifier else None
    selectors = series_selectors(named, _baseline(settings, executor), card)
    return Plan(
        task=request.task,
        instruction=request.instruction,
        selectors=selectors,
        max_steps=request.max_steps,
        seed=first_scene(selectors, request.task, card) if settings.seed < 0 else settings.seed,
        verifier=executor.verifier if comparing else "",
        speed_scale=executor.speed_scale if comparing else None,
    )


def _baseline(settings: TrialsSettings, executor: ExecutorSettings) -> int:
    return parse_baseline(text) if (text := settings.baseline or executor.baseline) else 0


def main() -> int:
    return run_tool("trials", TrialsSettings, lead)
