"""One trial as evidence about rewards: its exact likelihood, and simulations of it."""

from collections import Counter
from collections.abc import Mapping
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tom.data.worlds import World
from tom.errors import InputError
from tom.inference.likelihood_free.distances import Distance, checked, jaccard, jaccard_of_rows
from tom.simulators.planning import HOPELESS

from .agents import Agent, Learner
from .arena import Arena, Situation, trails
from .behaviour import Behaviour
from .storage import mention_agent, recall_agent
from .tasks import Choice

CHUNK = 2**16
"""Steps times draws that are scored at once on a CPU, to stay in its cache."""


def solved_per_draw(world: World, agent: Agent) -> bool:
    """Whether each set of rewards needs a table of values of its own."""
    return bool(world.slip) or isinstance(agent, Learner) or agent.settings().get("discount", 1) < 1


class Episode:
    """A path in a world where every goal ends the walk. Call it with named rewards `[N]` for its log likelihood."""

    def __init__(self, world: World, states: np.ndarray, agent: Agent, device: torch.device) -> None:
        self.world, self.agent, self.device = world, agent, device
        arrivals = np.flatnonzero(np.isin(states, world.goal_states))
        self.finished = len(arrivals) > 0
        self.states = states[: arrivals[0] + 1] if self.finished else states
        # A log may repeat the last cell after the end, which says nothing more; but it may not walk on.
        for step in np.flatnonzero(states[len(self.states) :] != self.states[-1])[:1] + len(self.states):
            raise InputError(
                f"step {step}: the path goes on from the goal {self.reached!r}, but when preferences are inferred "
                "every goal ends the walk"
            )

    def with_agent(self, agent: Agent, states: np.ndarray | None = None) -> "Episode":
        """The same world, already solved, for another agent and perhaps another path."""
        other = Episode(self.world, self.states if states is None else states, agent, self.device)
        other.arena = self.arena
        return other

    @property
    def reached(self) -> str | None:
        """The goal at which the path ends, if it does."""
        return list(self.world.goals)[self.world.goal_states.index(self.states[-1])] if self.finished else None

    @cached_property
    def arena(self) -> Arena:
        return Arena([self.world], self.device)

    @property
    def horizon(self) -> int:
        """How long a simulation may run: as long as a path that was cut short, and well past a finished one."""
        moves = len(self.states) - 1
        return 2 * moves + 10 if self.finished else moves

    def costs(self) -> dict[str, float]:
        """The cost of the cheapest route to each goal that can be reached without crossing another."""
        values = self.arena.routes(cross_goals=False)[self.states[0]].tolist()
        return {name: abs(value) for name, value in zip(self.world.goals, values, strict=True) if value > HOPELESS}

    def _rewards(self, named: Mapping[str, Tensor]) -> Tensor:
        return torch.stack([named[name] for name in self.world.goals]).to(self.device, torch.float64)

    @cached_property
    def _steps(self) -> tuple[Tensor, Tensor]:
        """The distinct steps `[reached, state, *trail; steps, 1]`, and how often each was taken."""
        trail = trails(self.states, np.arange(len(self.states)), self.agent.memory)
        counts = Counter(zip(self.states[1:].tolist(), self.states.tolist(), *trail.tolist(), strict=False))
        steps = torch.tensor(list(counts), device=self.device).T[..., None]
        return steps, torch.tensor(list(counts.values()), dtype=torch.float64, device=self.device)

    def __call__(self, named: Mapping[str, Tensor]) -> Tensor:
        rewards = self._rewards(named)
        if len(self.states) == 1:
            return torch.zeros_like(rewards[0])
        steps, counts = self._steps
        width = self.world.size if solved_per_draw(self.world, self.agent) else len(counts)
        parts = []
        for chunk in rewards.split(max(16, CHUNK * (1 if self.device.type == "cpu" else 64) // width), 1):
            now = Situation(steps[1], torch.arange(chunk.shape[1], device=self.device)[None], steps[2:])
            parts.append(counts @ Behaviour(self.agent, Choice(self.arena, chunk)).log_likelihood(now, steps[0]))
        return torch.cat(parts)

    def simulate(self, named: Mapping[str, Tensor], rollouts: int, generator: torch.Generator | None) -> Tensor:
        """`[N, rollouts, states]`: walks from the same start by an agent with each of N sets of rewards."""
        task = Choice(self.arena, self._rewards(named))
        draws = torch.arange(task.n_draws, device=self.device).repeat_interleave(rollouts)
        starts = torch.full_like(draws, int(self.states[0]))
        paths = Behaviour(self.agent, task, generator).walk(starts, draws, self.horizon, generator)
        return paths.unflatten(0, (-1, rollouts))

    def distances(self, paths: Tensor, distance: Distance) -> Tensor:
        """From each of `paths [..., states]` to this one. A distance function sees two lists of cells."""
        if distance is jaccard:
            return jaccard_of_rows(paths, torch.as_tensor(self.states, device=self.device))
        observed = self.world.cells(self.states.tolist())
        measured = cache(lambda path: checked(distance(self.world.cells(path), observed)))
        values = list(map(measured, map(tuple, paths.flatten(0, -2).tolist())))
        return torch.tensor(values, dtype=torch.float64, device=self.device).view(paths.shape[:-1])

    def describe(self) -> dict[str, Any]:
        return {
            "kind": "episode",
            "world": self.world.model_dump(mode="json", exclude={"meta", "extras"}),
            "path": self.world.cells(self.states.tolist()),
            "agent": mention_agent(self.agent),
        }

    @classmethod
    def rebuild(cls, description: Mapping[str, Any], agent: Agent | None, device: torch.device) -> "Episode":
        """`agent` is the user's own model or clone, which the description does not hold."""
        world = World(**description["world"])
        return cls(
            world,
            np.array([world.state(cell) for cell in description["path"]]),
            recall_agent(description["agent"], agent),
            device,
        )
