"""Running policies forward, for many walkers at once."""

from collections.abc import Callable

import torch
from torch import Tensor

from .mdp import MDP, choose

NOWHERE = -1
"""Pads a path after its end."""


def rollout(
    mdp: MDP,
    policy: Callable[[Tensor, Tensor], Tensor],
    starts: Tensor,
    steps: int,
    *,
    done: Callable[[Tensor, Tensor], Tensor] | None = None,
    generator: torch.Generator | None = None,
) -> Tensor:
    """The states `[N, at most steps + 1]` that N walkers visit, padded with `NOWHERE`.

    Args:
        policy: from the paths so far `[t + 1, N]` and the indices `[n]` of the walkers that are still going,
            their chances of each action, `[A, n]`. An extra last row is the chance of resting in place.
        done: from states `[n]` and walkers `[n]`, whether each episode has ended.
    """
    paths = torch.full((min(steps, 31) + 1, len(starts)), NOWHERE, device=mdp.device)
    paths[0] = state = starts
    walkers = torch.arange(len(starts), device=mdp.device)
    for step in range(steps):
        if done is not None:
            going = (~done(state, walkers)).nonzero()[:, 0]
            if not len(going):
                return paths[: step + 1].T
            state, walkers = state.take(going), walkers.take(going)
        if step + 1 == len(paths):  # most walks end long before the limit, so room is made as it is needed
            paths = torch.nn.functional.pad(paths, (0, 0, 0, min(len(paths), steps - step)), value=NOWHERE)
        chances = policy(paths[: step + 1], walkers)
        action = choose(chances, generator)
        moved = mdp.step(state, action.clamp(max=mdp.n_actions - 1), generator)
        state = torch.where(action < mdp.n_actions, moved, state) if len(chances) > mdp.n_actions else moved
        paths[step + 1, walkers] = state
    return paths.T
