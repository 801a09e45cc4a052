"""The best response to a known partner, by backups over (step, AI's cell, human's cell, log odds).

At level 0 the odds are the AI's belief about the partner's goal, and move with the human. At level 1 they are the
partner's belief about the AI, and move with the AI. Between the points of a grid of odds, values are interpolated.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from tom.simulators.teams import AI, HUMAN, PLAYING, SUCCESS

from .boards import Boards
from .partners import Minds, Partner

WIDEST, BEND = 7.0, 2.5  # the grid's largest odds; it is finest within BEND of even
HASTE = 0.999  # the worth of a success one step later, which settles near-ties in favour of finishing

Backup = Callable[[Tensor], Tensor]
"""From values `[AI's cell, human's cell, odds]` to those of the best move one step earlier."""


def useful_cells(boards: Boards) -> list[Tensor]:
    """Of each player of a single game: the states from which it could still reach a goal in time."""
    near = boards.distance.amin(1) <= boards.rules.limit[0]
    return [(near & (boards.arena.geometry.world == player)).nonzero()[:, 0] for player in (AI, HUMAN)]


class Tables:
    """For one game and each of some partners, the chance of success from everywhere, times `discount` a step."""

    def __init__(self, boards: Boards, partners: Sequence[Partner], bins: int, discount: float = 1.0) -> None:
        self.boards, self.bins, rules = boards, bins, boards.rules
        # Every hopeless state is filed under one that is lost whatever happens, at the end.
        self._number = torch.empty_like(rules.goal)
        self._cells = [torch.cat([cells, cells[:1]]) for cells in useful_cells(boards)]
        for player, cells in enumerate(self._cells):
            self._number[boards.arena.geometry.world == player] = len(cells) - 1
            self._number[cells[:-1]] = torch.arange(len(cells) - 1, device=boards.device)
        self._reach = float(torch.tensor(WIDEST / BEND, device="cpu").asinh())
        self._grid = (
            BEND * torch.linspace(-self._reach, self._reach, bins, dtype=torch.float64, device=boards.device).sinh()
        )

        outcome = rules.outcome(self._cells[AI][:, None], self._cells[HUMAN], 1)
        won, going = (outcome == SUCCESS).float()[..., None], discount * (outcome == PLAYING).float()[..., None]
        for array in (won, going):
            array[-1] = array[:, -1] = 0
        won, going = (array.expand(-1, -1, bins).contiguous() for array in (won, going))
        self.values = won.new_empty(len(partners), int(rules.limit[0]) + 1, *won.shape)
        self.values[:, -1] = won
        for values, partner in zip(self.values, partners, strict=True):
            minds = Minds(boards, [partner], rules.limit.new_zeros(1))
            backup = self._against_follower(minds) if partner.level else self._against_walker(minds)
            for step in reversed(range(len(values) - 1)):
                torch.addcmul(won, going, backup(values[step + 1]), out=values[step])

    def _between(self, odds: Tensor) -> tuple[Tensor, Tensor]:
        """The grid point below, and how far toward the next."""
        place = ((odds / BEND).asinh() / self._reach + 1).clamp(0, 2) * ((self.bins - 1) / 2)
        below = place.long().clamp(max=self.bins - 2)
        return below, place - below

    def _neighbours(self, state: Tensor, odds: Tensor) -> tuple[Tensor, Tensor]:
        """`[..., 2]`: the two rows of a table `[(cell, odds), ...]` between which this lies, and their weights."""
        below, part = self._between(odds)
        row = self._number[state] * self.bins + below
        return torch.stack([row, row + 1], -1), torch.stack([1 - part, part], -1)

    def _steps(self, player: int) -> tuple[Tensor, Tensor, Tensor]:
        """Each cell `[cells, 1, 1]`, each odds `[bins, 1]`, and where each move leads `[A, cells, 1, 1]`."""
        state = self._cells[player][:, None, None]
        return state, self._grid[:, None], self.boards.rules.successors[:, state]

    def _against_walker(self, minds: Minds) -> Backup:
        state, odds, reached = self._steps(HUMAN)
        policy = minds.own_policy(minds.policy(HUMAN, state), state)
        after = minds.on_human_step(odds, minds.chance(policy, state, reached))
        rows, weights = self._neighbours(reached, after)
        weights *= minds.moves(odds, policy, state).movedim(-1, 0)[..., None]
        rows, weights = (array.movedim(0, 2).flatten(2).flatten(0, 1) for array in (rows, weights.float()))
        options = self._number[self.boards.ahead(self._cells[AI])]

        def backup(values: Tensor) -> Tensor:
            expected = embedding_bag(rows, values.flatten(1).T.contiguous(), per_sample_weights=weights, mode="sum")
            return expected.T.contiguous().index_select(0, options.T.flatten()).view(-1, *values.shape).amax(0)

        return backup

    def _against_follower(self, minds: Minds) -> Backup:
        human = self._cells[HUMAN][:, None]
        policies = torch.cat([minds.own_policy(minds.policy(HUMAN, human), human), minds.resting(human)[:, :, None]], 2)
        aims = 3 if minds.partners[0].patience else 2
        policies, targets = policies[:, 0, :aims].float(), self._number[self.boards.ahead(human)].expand(-1, aims, -1)
        walk = (
            policies.new_zeros(len(human), aims, len(human))
            .scatter_add_(2, targets, policies)
            .permute(2, 1, 0)
            .flatten(1)
        )

        state, odds, reached = self._steps(AI)
        odds = minds.on_arrival(odds, state)
        after = minds.on_ai_step(odds, minds.chance(minds.policy(AI, state), state, reached), reached)
        rows, weights = self._neighbours(reached, after)
        rows = (aims * rows[..., None] + torch.arange(aims, device=rows.device)).view(-1, 2 * aims)
        weights = (weights[..., None] * minds.aims(odds)[..., None, :aims]).float().view(-1, 2 * aims)

        def backup(values: Tensor) -> Tensor:
            by_aim = (values.mT.flatten(0, 1) @ walk).view(-1, len(human))
            q = embedding_bag(rows, by_aim, per_sample_weights=weights, mode="sum")
            return q.view(-1, *values.mT.shape).amax(0).mT

        return backup

    def at(self, table: Tensor, step: int, ai: Tensor, human: Tensor, odds: Tensor) -> Tensor:
        """The value in these situations; the tensors broadcast."""
        (below, part), strides = self._between(odds), self.values.stride()
        index = (
            (table * strides[0] + step * strides[1])
            + (self._number[ai] * strides[2] + self._number[human] * strides[3])
            + below
        )
        return self.values.take(index).double().lerp(self.values.take(index + 1).double(), part)
