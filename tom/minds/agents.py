"""Agent models: how likely each move is. Simulation and every kind of inference are built on that alone."""

import dataclasses
import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from tom.errors import InputError, unknown
from tom.simulators.learning import q_learning
from tom.simulators.moves import MOVES
from tom.simulators.planning import HOPELESS

from .arena import Situation
from .tasks import Policy, Task

MAX_BETA = 1e6


class Agent(ABC):
    """Subclass this, best as a frozen dataclass, and write `plan`."""

    lapse: Tensor | float = 0.0
    """The chance of ignoring the plan for one step and moving at random."""

    memory: int = 0
    """How many earlier steps the policy looks at."""

    @abstractmethod
    def plan(self, task: Task) -> Policy:
        """A function from situations to scores `[moves, ...]`, whose softmax is the chance of each move."""

    def with_settings(self, **settings: Any) -> "Agent":
        """A copy with other values for some of its fields. Settings of `None` are left as they are."""
        settings = {name: value for name, value in settings.items() if value is not None}
        if lacking := [name for name in settings if name not in self.settings()]:
            raise InputError(f"the {self.name} agent has no {lacking[0]} to set")
        return dataclasses.replace(self, **settings) if settings else self  # type: ignore[type-var]

    def settings(self) -> dict[str, Any]:
        """Its fields by name."""
        if not dataclasses.is_dataclass(self):
            return {}
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @property
    def name(self) -> str:
        return type(self).__name__


class Learner(Agent):
    """An agent whose policy is the outcome of chance. It can be simulated, but a path has no known likelihood."""

    @abstractmethod
    def learn(self, task: Task, generator: torch.Generator | None) -> Policy:
        """Like `plan`, drawing all its randomness from `generator`."""

    def plan(self, task: Task) -> Policy:
        return self.learn(task, torch.Generator(task.arena.device).manual_seed(0))


def check_range(name: str, value: Any, low: float, high: float) -> None:
    if isinstance(value, str) or not low <= value <= high:
        raise InputError(f"{name} must be a number from {low:,.10g} to {high:,.10g}, not {value}")


class Rational(Agent):
    """Checks the settings that the built-in models share."""

    def __post_init__(self) -> None:
        if isinstance(beta := getattr(self, "beta", 0), Tensor):  # a sampler tries absurd values, to reject them
            object.__setattr__(self, "beta", beta := beta.nan_to_num().clamp(max=MAX_BETA))
        check_range("beta", beta, 0, MAX_BETA)
        check_range("lapse", self.lapse, 0, 1)
        check_range("discount", getattr(self, "discount", 1), 1e-6, 1)


@dataclass(frozen=True)
class Optimal(Rational):
    """Takes a best move. Tied moves share their probability."""

    lapse: Tensor | float = 0.0
    discount: float = 1.0

    def plan(self, task: Task) -> Policy:
        q_function = task.q_function(discount=self.discount)

        def policy(now: Situation) -> Tensor:
            q = q_function(now)
            # Routes of one length can differ in the last digits, having summed their diagonals in another order.
            best = torch.isclose(q, q.amax(0), rtol=1e-12, atol=1e-9)
            return torch.zeros_like(q).masked_fill(~best, -math.inf)

        return policy


@dataclass(frozen=True)
class Boltzmann(Rational):
    """Prefers better moves, in proportion to `exp(beta * Q)`, and expects to act optimally afterwards."""

    beta: Tensor | float = 2.0
    lapse: Tensor | float = 0.02
    discount: float = 1.0

    def plan(self, task: Task) -> Policy:
        q_function = task.q_function(discount=self.discount)
        return lambda now: self.beta * q_function(now)


@dataclass(frozen=True)
class MaxEnt(Boltzmann):
    """Like `Boltzmann`, but expects its own noise, and so prefers places that keep many good routes open."""

    def plan(self, task: Task) -> Policy:
        # At beta 0 the policy is uniform whatever the values, so the quickest will do.
        q_function = task.q_function(beta=self.beta if self.beta > 0 else math.inf, discount=self.discount)
        return lambda now: self.beta * q_function(now)


@dataclass(frozen=True)
class Habits(Rational):
    """`Boltzmann`, with a bonus to the score of some kinds of move. `tom.clone` fits them."""

    beta: Tensor | float = 2.0
    wall: Tensor | float = 0.0  # a move that is blocked
    repeat: Tensor | float = 0.0  # the move just made
    reverse: Tensor | float = 0.0  # its opposite
    stay: Tensor | float = 0.0
    lapse: Tensor | float = 0.02
    memory = 1

    def plan(self, task: Task) -> Policy:
        q_function, mdp = task.q_function(), task.arena.actual
        steps = mdp.rewards.new_tensor([MOVES[move] for move in task.arena.grids[0].moves])
        opposite, is_stay = (steps[:, None] == -steps).all(-1).to(mdp.dtype), (steps == 0).all(1)

        def policy(now: Situation) -> Tensor:
            last, stay = task.past_moves(now)[0], is_stay.view(-1, *[1] * now.state.ndim)
            blocked = (mdp.chance(now.state, now.state) > 0.5) & ~stay
            habits = self.repeat * last + self.reverse * torch.tensordot(opposite, last, 1)
            return self.beta * q_function(now) + (habits + self.wall * blocked + self.stay * stay)

        return policy


@dataclass(frozen=True)
class QLearner(Learner, Rational):
    """Learns its values by tabular Q-learning, one learner for each draw, and then acts as `Boltzmann` does."""

    beta: Tensor | float = 2.0
    lapse: Tensor | float = 0.02
    discount: float = 1.0
    exploration: float = 1.0  # the chance of a random move while learning; otherwise it is greedy
    steps: int = 10_000_000  # the most that one learner may take; it stops as soon as it has converged
    tolerance: float = 0.01  # the largest Bellman error that counts as converged; infinity trains for all the steps

    def __post_init__(self) -> None:
        super().__post_init__()
        check_range("exploration", self.exploration, 0, 1)
        check_range("steps", self.steps, 1, 1e12)
        check_range("tolerance", self.tolerance, 1e-4, math.inf)

    def learn(self, task: Task, generator: torch.Generator | None) -> Policy:
        learned = q_learning(
            task.arena.mdp,
            *task.ending(),
            discount=self.discount,
            exploration=self.exploration,
            steps=int(self.steps),
            tolerance=self.tolerance if self.tolerance < math.inf else 0.0,
            generator=generator,
        )
        if (error := float(learned.error.max())) > self.tolerance:
            raise InputError(
                f"Q-learning has not converged after {learned.steps:,} steps: a value is still off by {error:.2g}. "
                "Allow more steps, or a larger tolerance"
            )
        q = learned.q.clamp(min=HOPELESS)
        return lambda now: self.beta * q[:, now.state, now.draw]


AGENTS: dict[str, type[Agent]] = {
    "boltzmann": Boltzmann,
    "optimal": Optimal,
    "maxent": MaxEnt,
    "habits": Habits,
    "q-learning": QLearner,
}
BY_NAME = AGENTS | {kind.__name__.lower(): kind for kind in AGENTS.values()}

AgentLike = Agent | str | Path


def make_agent(agent: AgentLike, **settings: Any) -> Agent:
    """An agent from its name, its file or another agent, with any settings that are not `None`."""
    if isinstance(agent, str) and agent.lower() in BY_NAME:
        agent = BY_NAME[agent.lower()]()
    elif isinstance(agent, str | Path):
        from .storage import human, load_agent

        is_human, path = isinstance(agent, str) and agent.lower() == "human", Path(agent).expanduser()
        if not (is_human or path.exists() or path.suffix or len(path.parts) > 1):
            raise InputError(unknown("agent model", str(agent), [*AGENTS, "human"]))
        agent = human() if is_human else load_agent(path)
    if not isinstance(agent, Agent):
        raise InputError(f"an agent model is a name, a file or an instance of tom.Agent, not {agent!r}")
    return agent.with_settings(**settings)
