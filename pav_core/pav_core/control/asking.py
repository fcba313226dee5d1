"""Calls a policy for the episode loop, in the drivers that hold one: lock-step and the live driver."""

from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np

from pav_core.control.loop import EpisodeLoop
from pav_core.policies.base import Policy
from pav_core.policies.contexts import with_context
from pav_core.records.arrays import Floats
from pav_core.records.episode import Check, Decision
from pav_core.records.errors import PavError
from pav_core.records.observation import Observation
from pav_core.records.proposal import Needs, Proposal

_AXES = {"context": 1, "attention": 2, "estimates": 3, "samples": 3, "pinned": 3}


class Asker:
    """Its methods may run on another thread while the loop goes on ticking, but only one at a time."""

    def __init__(self, loop: EpisodeLoop[Any], policy: Policy) -> None:
        self._loop = loop
        self._policy = with_context(policy, loop.info.context_source)
        # `learn` trains verifiers on its episodes, also on those of a candidate that reads no context.
        self._recorded = self._policy.info.signals & {"context"} if loop.info.assignment else frozenset()

    def query(self, step: int, observation: Observation) -> Decision:
        """Get a proposal for the observation at `step`, and the loop's decision on it."""
        loop = self._loop
        guide = loop.guide(step)
        # The noise depends on the step, so two selectors that query at the same step get the same.
        seed = int(np.random.SeedSequence([loop.info.seed, 2, step]).generate_state(1)[0])
        extra_calls: list[int] = []

        def ask(needs: Needs) -> Proposal:
            needs = replace(needs, guide=guide) if guide else needs
            wanted = replace(needs, signals=needs.signals | self._recorded) if self._recorded else needs
            reply = self._policy.propose(observation, seed=seed ^ len(extra_calls), needs=wanted)
            extra_calls.append(needs.extra_calls)
            check_signals(reply, needs, loop.info.selector)
            return reply

        asked = perf_counter()
        proposal = loop.selector.consult(ask)
        seconds = perf_counter() - asked
        decision = loop.decide(step, observation, proposal, perf_counter)
        return replace(decision, extra_calls=sum(extra_calls), policy_seconds=seconds)

    def check(self, step: int, observation: Observation) -> Check:
        """The loop's check of the scene at `step`, with the policy's context if the selector watches that."""
        loop, watch = self._loop, self._loop.selector.watch
        is_built = not watch or watch.source or loop.info.context_source
        return loop.check(step, observation, None if is_built else self.context(observation))

    def context(self, observation: Observation) -> Floats:
        """(C,), from the episode's context source."""
        return self._policy.encode(observation)


def check_signals(reply: Proposal, needs: Needs, selector: str) -> None:
    """Refuse a reply that lacks what the selector needs beside the actions."""
    for signal in sorted(needs.signals):
        if (values := getattr(reply, signal)) is None:
            raise PavError(
                f"The policy's reply has no {signal}, which selector {selector} needs",
                "Have the policy give it, as `pav serve` does, or choose another selector",
            )
        if np.ndim(values) != _AXES[signal]:
            raise PavError(
                f"The policy's {signal} has shape {np.shape(values)}",
                f"Give an array with {_AXES[signal]} axes, without a batch axis",
            )
        if not np.isfinite(values).all():
            raise PavError(f"The policy's {signal} is not finite", "Check the policy's weights")
