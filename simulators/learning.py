"""Tabular Q-learning, with one independent learner for each draw, all trained at once."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .mdp import MDP
from .planning import value_iteration

EPISODE = 50
"""Steps after which an episode starts afresh even if it has not ended. Convergence is checked as often."""


@dataclass(frozen=True)
class Learned:
    q: Tensor  # [A, S, D]
    error: Tensor  # [D], each learner's largest Bellman error
    steps: int  # taken by each learner


def q_learning(
    mdp: MDP,
    terminal: Tensor,
    payoff: Tensor | float = 0.0,
    *,
    discount: float = 1.0,
    exploration: float = 0.2,
    steps: int = 10_000_000,
    tolerance: float = 0.01,
    actors: int | None = None,
    generator: torch.Generator | None = None,
) -> Learned:
    """Learn from sampled transitions until every learner's Bellman error is within `tolerance`, or for `steps`.

    `terminal` and `payoff` are as for `value_iteration`. Learners are epsilon-greedy, start each episode with a
    random state and action, and begin optimistic: from zeros they would settle for the first goal they found.
    The transition table serves only to judge convergence and to leave out states from which there is no end.

    Args:
        actors: episodes that each learner runs side by side, all updating its one table.
    """
    payoff = torch.as_tensor(payoff, dtype=mdp.dtype, device=mdp.device)
    terminal, payoff, _ = torch.broadcast_tensors(terminal, payoff, mdp.rewards[0])
    n_states, n_draws = terminal.shape
    hopeless = torch.zeros_like(terminal)
    if discount == 1:
        shared = (terminal == terminal[:, :1]).all()
        hopeless = value_iteration(_costless(mdp), terminal[:, :1] if shared else terminal).isinf().expand_as(terminal)
    learnable = ~(terminal | hopeless)
    bonus = float(mdp.rewards.max().clamp(min=0)) / max(1 - discount, 1 / n_states)
    best = torch.where(terminal, payoff, -math.inf).amax(0).clamp(min=0) + bonus
    values = torch.where(terminal, payoff, torch.where(hopeless, -math.inf, best))

    actors = actors or max(1, min(n_states // 2, 2**15 // n_draws))
    learners = _Learners(mdp, values, learnable, discount, exploration, actors, generator)
    taken, error = 0, torch.zeros_like(best)
    while taken < steps and learnable.any():
        length = min(EPISODE, math.ceil((steps - taken) / actors))
        learners.run(length)
        taken += length * actors
        error = learners.bellman_error()
        if error.max() <= tolerance:
            break
    return Learned(learners.q(), error, taken)


def _costless(mdp: MDP) -> MDP:
    successors = mdp.successors[0] if mdp.probabilities is None else mdp.successors
    return MDP(successors, mdp.rewards.new_zeros(1, 1), mdp.probabilities)


class _Learners:
    """Tables lie end to end as `[D * S, A]`, so a learner in a state is one row number."""

    def __init__(
        self,
        mdp: MDP,
        values: Tensor,
        learnable: Tensor,
        discount: float,
        exploration: float,
        actors: int,
        generator: torch.Generator | None,
    ) -> None:
        self.mdp, self.discount, self.exploration, self.generator = mdp, discount, exploration, generator
        self.learnable = learnable.T.contiguous()
        self.table = values.T.reshape(-1, 1).repeat(1, mdp.n_actions)
        self.rewards = mdp.rewards.expand(-1, -1, values.shape[1]).permute(2, 1, 0).flatten()
        self.visits = torch.zeros_like(self.rewards)
        # The rows at which episodes may start, learner by learner, and each actor's stretch of that list.
        self.starts = self.learnable.flatten().nonzero()[:, 0]
        counts = self.learnable.sum(1)
        learner = counts.nonzero()[:, 0].repeat_interleave(actors)
        self.first_start, self.n_starts = (counts.cumsum(0) - counts)[learner], counts[learner]
        self.first_row = learner * mdp.n_states

    def run(self, steps: int) -> None:
        n_actions, flat = self.mdp.n_actions, self.table.view(-1)
        row, action = self._fresh(slice(None))
        for _ in range(steps):
            entry = action.add(row, alpha=n_actions)
            row = self.mdp.step(row - self.first_row, action, self.generator) + self.first_row
            ahead, greedy = self.table.index_select(0, row).max(1)
            self._update(flat, entry, self.rewards.take(entry).add_(ahead, alpha=self.discount))

            luck = torch.rand(len(row), generator=self.generator, device=row.device)
            # Given that it is below the rate, the same number is uniform again and picks the random action.
            random = (luck * (n_actions / max(self.exploration, 1e-9))).long()
            action = torch.where(random < n_actions, random, greedy)
            ended = (~self.learnable.take(row)).nonzero()[:, 0]
            row[ended], action[ended] = self._fresh(ended)

    def _fresh(self, actors: Tensor | slice) -> tuple[Tensor, Tensor]:
        n_starts = self.n_starts[actors]
        luck = torch.randint(2**31, n_starts.shape, generator=self.generator, device=n_starts.device)
        start = luck // self.mdp.n_actions % n_starts
        return self.starts.take(self.first_start[actors] + start), luck % self.mdp.n_actions

    def _update(self, flat: Tensor, entry: Tensor, target: Tensor) -> None:
        if self.mdp.probabilities is None:
            flat.scatter_(0, entry, target)  # a sure outcome needs no averaging: the learning rate is 1
            return
        # A falling rate averages the outcomes. Actors that update one entry at once share at most a whole step.
        before = self.visits.take(entry)
        after = self.visits.index_add_(0, entry, torch.ones_like(target)).take(entry)
        rate = torch.minimum(after.pow(-0.8), 1 / (after - before))
        flat.index_add_(0, entry, (rate * (target - flat.take(entry))).nan_to_num(0.0, 0.0, -math.inf))

    def q(self) -> Tensor:
        return self.table.view(-1, self.mdp.n_states, self.mdp.n_actions).permute(2, 1, 0)

    def bellman_error(self) -> Tensor:
        q = self.q()
        ahead = self.mdp.expected(q.amax(0)[self.mdp.successors], (slice(None), None))
        error = (self.mdp.rewards.add(ahead, alpha=self.discount) - q).abs().nan_to_num(0.0, math.inf)
        return torch.where(self.learnable.T, error.amax(0), 0.0).amax(0)
