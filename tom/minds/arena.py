"""Worlds as tensors: the bridge from a study's cells to the simulators' states."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from tom.data.worlds import World
from tom.errors import InputError
from tom.simulators import MDP, grid_mdp, value_iteration
from tom.simulators.moves import WALL
from tom.simulators.planning import HOPELESS
from tom.simulators.rollouts import NOWHERE

Device = torch.device | str


def pick_device(device: Device = "auto") -> torch.device:
    """`auto` is a CUDA GPU if there is one, and otherwise the CPU."""
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.ones(1, dtype=torch.float64, device=device).item()
    except Exception as error:  # each backend fails in its own way
        reason = str(error).splitlines()[0][:120]
        raise InputError(f"the device {str(device)!r} cannot be used ({reason}); try auto, cpu or cuda") from None
    return torch.device(device)


def check_supported(world: World) -> None:
    if world.extras:
        raise InputError(
            f"this model cannot honour the key{'s' * (len(world.extras) > 1)} {', '.join(map(repr, world.extras))}; "
            "mere notes belong under 'meta'"
        )


@dataclass(frozen=True)
class Situation:
    """Where agents are when they choose a move. The three tensors broadcast to one shape, written `...`."""

    state: Tensor
    draw: Tensor  # which variant of the task: which goal, or which set of rewards
    trail: Tensor  # [memory, ...] the states before this one, latest first; NOWHERE before the start

    @classmethod
    def after(cls, path: Tensor, draw: Tensor, memory: int) -> "Situation":
        """At the end of `path [steps + 1, ...]`."""
        recent = path[-1 - memory :].flip(0)
        before_start = recent.new_full((memory + 1 - len(recent), *recent.shape[1:]), NOWHERE)
        return cls(recent[0], draw, torch.cat([recent[1:], before_start]))


class Arena:
    """Worlds that share their moves and their number of goals, as one MDP."""

    def __init__(self, worlds: Sequence[World], device: torch.device) -> None:
        self.worlds, self.device, self.moves = tuple(worlds), device, worlds[0].moves
        self.mdp: MDP = grid_mdp([w.map for w in worlds], self.moves, slip=worlds[0].slip, device=device)
        sizes = np.array([world.size for world in worlds])
        self.first_state = sizes.cumsum() - sizes
        goals = np.array([world.goal_states for world in worlds]) + self.first_state[:, None]
        self.goals, self.n_goals = torch.as_tensor(goals, device=device), goals.shape[1]
        self.on_goal = torch.zeros(self.mdp.n_states, self.n_goals, dtype=torch.bool, device=device)
        self.on_goal.scatter_(0, self.goals, True)
        self._routes: dict[tuple[bool, float], Tensor] = {}

    @staticmethod
    def kind(world: World) -> tuple:
        """Worlds of one kind can share an arena."""
        return world.moves, world.slip, len(world.goals)

    @cached_property
    def on_any_goal(self) -> Tensor:
        return self.on_goal.any(1, keepdim=True)

    @cached_property
    def geometry(self) -> "Geometry":
        return Geometry(self)

    def routes(self, *, cross_goals: bool, beta: Tensor | float = torch.inf, discount: float = 1.0) -> Tensor:
        """`[S, goals]`: the value of heading for each goal when it pays nothing. `HOPELESS` if out of reach."""
        key, keep = (cross_goals, discount), not isinstance(beta, Tensor) and beta == torch.inf
        if keep and key in self._routes:
            return self._routes[key]
        terminal = self.on_goal if cross_goals else self.on_any_goal
        payoff = 0.0 if cross_goals else torch.where(self.on_goal, 0.0, -torch.inf)
        values = value_iteration(self.mdp, terminal, payoff, beta=beta, discount=discount).clamp(min=HOPELESS)
        return self._routes.setdefault(key, values) if keep else values

    def reachable(self, state: Tensor) -> Tensor:
        """`[..., goals]`: which goals some route leads to."""
        return self.routes(cross_goals=True)[state] > HOPELESS


class Geometry:
    """Where states lie on their maps, for models that look at the board and not only at values."""

    def __init__(self, arena: Arena) -> None:
        maps = [world.map for world in arena.worlds]
        cells = np.frombuffer("".join(map("".join, maps)).encode("ascii"), np.uint8)
        self.is_floor = torch.as_tensor(cells != ord(WALL), device=arena.device)
        shapes = torch.tensor([(len(rows), len(rows[0])) for rows in maps], device=arena.device)
        self.world = torch.repeat_interleave(shapes.prod(1))
        self.height, self.width = shapes.T[:, self.world]
        own = torch.arange(len(cells), device=arena.device) - self.world.new_tensor(arena.first_state)[self.world]
        self.row, self.column = own // self.width, own % self.width

    def beside(self, state: Tensor, down: Tensor, right: Tensor) -> Tensor:
        """The state at this offset, or `NOWHERE` for a wall or a place off the map."""
        row, column, width = self.row[state] + down, self.column[state] + right, self.width[state]
        inside = (row >= 0) & (row < self.height[state]) & (column >= 0) & (column < width)
        target = (state + down * width + right) * inside
        return torch.where(inside & self.is_floor[target], target, NOWHERE)

    def offset(self, origin: Tensor, target: Tensor) -> Tensor:
        """`[2, ...]`: how far down and how far right `target` lies."""
        return torch.stack([self.row[target] - self.row[origin], self.column[target] - self.column[origin]])


def trails(states: np.ndarray, step: np.ndarray, memory: int) -> np.ndarray:
    """`[memory, N]` for paths laid end to end, where `step` counts each state's place in its own path."""
    back = np.arange(1, memory + 1)[:, None]
    return np.where(step >= back, states[np.maximum(np.arange(len(states)) - back, 0)], NOWHERE)
