"""Every import path of an earlier release, and where it leads now.

A key is a module, or `MODULE:NAME NAME` for names that went elsewhere than the rest of their module.
"""

import sys
from collections import defaultdict
from collections.abc import Mapping, Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

ALIASES = {
    "pav_core.arrays": "pav_core.records.arrays",
    "pav_core.devices": "pav_core.runtime.devices",
    "pav_core.envs.arm": "pav_core.example.simulator.arm",
    "pav_core.envs.cameras": "pav_core.example.simulator.cameras",
    "pav_core.envs.demonstrator": "pav_core.example.simulator.demonstrator",
    "pav_core.envs.franka": "pav_core.example.simulator.franka",
    "pav_core.envs.scenes": "pav_core.example.simulator.scenes",
    "pav_core.envs.tasks": "pav_core.example.tasks",
    "pav_core.envs.tasks:Task find_task": "pav_core.records.tasks",
    "pav_core.errors": "pav_core.records.errors",
    "pav_core.evaluation.cluster": "pav_core.workers.cluster",
    "pav_core.evaluation.collection": "pav_core.workers.collection",
    "pav_core.evaluation.progress": "pav_core.workers.progress",
    "pav_core.evaluation.results": "pav_core.workers.results",
    "pav_core.evaluation.runner": "pav_core.workers.runner",
    "pav_core.evaluation.worker": "pav_core.workers.worker",
    "pav_core.evaluation.worker:digest": "pav_core.records.files",
    "pav_core.execution.episode": "pav_core.execution.loop",
    "pav_core.execution.episode:CLOSE_ABOVE OPEN_BELOW Command Episode": "pav_core.execution.arm_episode",
    "pav_core.execution.homing": "pav_core.motion.homing",
    "pav_core.execution.images": "pav_core.records.images",
    "pav_core.execution.kinematics": "pav_core.robot.kinematics",
    "pav_core.execution.live:Arm": "pav_core.motion.stream",
    "pav_core.execution.lockstep:Environment": "pav_core.envs.base",
    "pav_core.execution.motion": "pav_core.motion.spline",
    "pav_core.execution.native": "pav_core.envs.base",
    "pav_core.execution.native:NativeEpisode": "pav_core.execution.lockstep",
    "pav_core.execution.observation": "pav_core.records.observation",
    "pav_core.execution.prefetch:JOINING_STEPS joined": "pav_core.motion.prefix",
    "pav_core.execution.prefix": "pav_core.motion.prefix",
    "pav_core.execution.robots": "pav_core.robot.franka",
    "pav_core.execution.robots:CONTROL_RATE": "pav_core.records.episode",
    "pav_core.execution.robots:SpeedTaper Robot": "pav_core.robot.description",
    "pav_core.execution.safety": "pav_core.motion.safety",
    "pav_core.execution.safety:MAX_CHUNK_LENGTH": "pav_core.records.limits",
    "pav_core.execution.sensors": "pav_core.robot.sensors",
    "pav_core.execution.stream": "pav_core.motion.stream",
    "pav_core.execution.worker": "pav_core.execution.background",
    "pav_core.execution.workspace": "pav_core.motion.workspace",
    "pav_core.horizon.base:Choice": "pav_core.records.proposal",
    "pav_core.horizon.rule": "pav_core.verifier.rule",
    "pav_core.horizon.rule:STRIDE": "pav_core.records.episode",
    "pav_core.onnx_program": "pav_core.runtime.onnx_program",
    "pav_core.policies.base:Signal Needs NO_NEEDS Proposal": "pav_core.records.proposal",
    "pav_core.policies.builtin": "pav_core.example.builtin",
    "pav_core.policies.builtin.demonstrations": "pav_core.example.builtin.demonstrations",
    "pav_core.policies.builtin.inputs": "pav_core.example.builtin.inputs",
    "pav_core.policies.builtin.network": "pav_core.example.builtin.network",
    "pav_core.policies.builtin.policy": "pav_core.example.builtin.policy",
    "pav_core.policies.builtin.training": "pav_core.example.builtin.training",
    "pav_core.rollouts.record": "pav_core.records.episode",
    "pav_core.settings": "pav_core.records.settings",
    "pav_core.verifier.batch": "pav_core.rollouts.batch",
    "pav_core.verifier.checkpoint:MAX_CONTEXT_DIM MAX_ACTION_DIM MAX_STRIDE": "pav_core.records.limits",
    "pav_core.verifier.checkpoint:replace_file": "pav_core.records.files",
    "pav_core.verifier.checkpoint:FORMAT_VERSION WEIGHTS_FILE": "pav_core.verifier.card",
    "pav_core.verifier.checkpoint:MAX_CARD_BYTES MAX_CHUNK_LENGTH": "pav_core.verifier.card",
    "pav_core.verifier.recipes.base:Objective": "pav_core.verifier.objective",
    "pav_core.verifier.recipes.paper:PaperObjective": "pav_core.verifier.recipes.paper_objective",
    "pav_core.verifier.recipes.value:ValueNetwork ValueObjective": "pav_core.verifier.recipes.value_network",
    "pav_core.rollouts.assembly": "pav_core.rollouts.bag",
    "pav_core.verifier.episode_arrays": "pav_core.rollouts.rollout_set",
    "pav_core.verifier.episode_arrays:Indices": "pav_core.records.arrays",
    "pav_core.verifier.rollout_set": "pav_core.rollouts.rollout_set",
    "pav_core.verifier.synthetic": "pav_core.bench.synthetic",
}


def install(aliases: Mapping[str, str]) -> None:
    """From now on, these paths can be imported."""
    sys.meta_path.insert(0, _Finder(aliases))


class _Finder:
    def __init__(self, aliases: Mapping[str, str]) -> None:
        self._modules = {old: new for old, new in aliases.items() if ":" not in old}
        self._names: dict[str, dict[str, str]] = defaultdict(dict)
        for old, new in aliases.items():
            module, _, names = old.partition(":")
            self._names[module].update(dict.fromkeys(names.split(), new))
        self._packages = {module.rpartition(".")[0] for module in self._names}

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name not in self._names and name not in self._packages:
            return None
        spec = PathFinder.find_spec(name, path)
        # A folder without __init__.py is what an update has left of a package: its byte code.
        if not (spec and spec.origin):
            return ModuleSpec(name, self, is_package=name in self._packages)  # type: ignore[arg-type]
        loader: Any = spec.loader
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            execute(module)
            self._forward(module)

        if self._names.get(name):
            loader.exec_module = exec_module
        return spec

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        name = module.__name__
        if name in self._packages or self._names[name]:
            self._forward(module)
        else:  # The very same module, so that a change to one of its constants still takes effect.
            sys.modules[name] = import_module(self._modules[name])

    def _forward(self, module: ModuleType) -> None:
        names, rest = self._names.get(module.__name__, {}), self._modules.get(module.__name__)

        def find(name: str) -> Any:
            if name == "__all__":
                own = dir(import_module(rest) if rest else module)
                return [*names, *(one for one in own if not one.startswith("_"))]
            if name.startswith("__") or not (home := names.get(name, rest)):
                raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}")
            return getattr(import_module(home), name)

        vars(module)["__getattr__"] = find
