"""The likelihood of what an observer saw, under each of its hypotheses, at many betas and lapses at once."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from scipy.special import logit
from torch import Tensor
from torch.nn.functional import pad

from tom.inference.arrays import distinct_columns, relative_weights
from tom.inference.low_rank import skeleton
from tom.inference.priors import Prior

from ..arena import Situation
from ..behaviour import Behaviour

RESOLUTION = 1 / 2520  # steps whose scores agree to this are worked out once; halves to ninths stay exact
WORST_SCORE = -1e4

USUAL_BETAS, USUAL_LAPSES = (0.02, 100.0), (3e-4, 0.9)  # all but the far tails of their priors
TOLERANCE = 1e-4  # of a step's log likelihood, where a few kinds of step stand for the rest
WORST_ERROR = 0.02  # that this may leave in an observation's, at settings that it was not made from
PROBES, CHECKS = 512, 16  # settings
SAMPLED_KINDS = 2048


@dataclass(frozen=True)
class Steps:
    """Steps `[N, 1]` under hypotheses `[1, H]`, and the observation `[N]` to which each belongs."""

    behaviour: Behaviour
    now: Situation
    reached: Tensor
    observation: np.ndarray
    first_hypothesis: int = 0

    def described(self) -> tuple[Tensor, Tensor, Tensor]:
        """The fields of `_Kinds` for each step and hypothesis, in units of `RESOLUTION`."""
        behaviour, now = self.behaviour, self.now
        scores, chance = behaviour.intended(now), behaviour.mdp.chance(now.state, self.reached)
        scores = (scores - scores.amax(0)).clamp(min=WORST_SCORE)
        # An agent on its goal means to rest, whichever move it would score highest.
        meant = torch.where(behaviour.task.arrived(now.state, now.draw), self.reached == now.state, chance)
        by_chance = behaviour.by_chance(now, chance)

        def whole(table: Tensor) -> Tensor:
            return (table.flatten(1) / RESOLUTION).round().int()

        return whole(scores), whole(meant.expand_as(scores)), whole(by_chance.expand_as(scores[:1]))


@dataclass(frozen=True)
class _Kinds:
    """Kinds of step. An agent's scores are worked out once: beta multiplies them, so another needs no planning."""

    scores: Tensor  # [moves, kinds, 1]
    meant: Tensor  # [moves, kinds, 1] the chance that each move makes the step
    by_chance: Tensor  # [kinds, 1] that a random move does

    def __len__(self) -> int:
        return len(self.by_chance)

    def __getitem__(self, index: np.ndarray) -> Self:
        return type(self)(self.scores[:, index], self.meant[:, index], self.by_chance[index])

    def log_chances(self, beta: Tensor, lapse: Tensor) -> Tensor:
        """`[kinds, B]`."""
        weights = relative_weights(self.scores.to(beta) * beta, 0)[0]
        on_purpose = (weights * self.meant.to(beta)).sum(0) / weights.sum(0)
        return on_purpose.lerp(self.by_chance.to(beta), lapse).clamp(min=1e-30).log()


@dataclass(frozen=True)
class _Sums:
    """Weighted sums of the log chances of some kinds of step."""

    kinds: _Kinds
    weights: dict[torch.dtype, Tensor]  # [sums, kinds], sparse or dense, in each precision

    @classmethod
    def of(cls, kinds: _Kinds, weights: Tensor) -> Self:
        return cls(kinds, {dtype: weights.to(dtype) for dtype in (torch.float32, torch.float64)})

    def __call__(self, beta: Tensor, lapse: Tensor) -> Tensor:
        """`[B, sums]`."""
        weights = self.weights[beta.dtype]
        if not weights.is_sparse:
            return self.kinds.log_chances(beta, lapse).T @ weights.T
        at_once = max(4, 2**18 // len(self.kinds))
        parts = zip(beta.split(at_once), lapse.split(at_once), strict=True)
        return torch.cat([(weights @ self.kinds.log_chances(*part)).T for part in parts])


class Likelihood:
    """Call it with a `beta [B]` and a `lapse [B]` for the log likelihood `[observations, B, H]`."""

    def __init__(self, steps: Iterable[Steps], observations: int, hypotheses: int) -> None:
        tables, rows = [], []
        for part in steps:
            tables.append(part.described())
            observation = part.now.draw.new_tensor(part.observation)[:, None]
            rows.append((observation * hypotheses + part.now.draw + part.first_hypothesis).flatten())
        kinds, kind = _distinct(tables)
        self._shape, self.size = (observations, hypotheses), observations * hypotheses
        where, ones = torch.stack([torch.cat(rows), kind]), torch.ones_like(kind, dtype=torch.float64)
        counts = torch.sparse_coo_tensor(
            where, ones, (self.size, len(kinds)), device=kind.device, check_invariants=False
        )
        self._exact = _Sums.of(kinds, counts.coalesce())
        self._quick = _shortcut(self._exact) if len(kinds) > SAMPLED_KINDS // 4 else None

    def __call__(self, beta: Tensor, lapse: Tensor) -> Tensor:
        if self._quick is None:
            fit = self._exact(beta, lapse)
        else:
            fit = self._quick(beta, lapse)
            if (rare := (beta != beta.clamp(*USUAL_BETAS)) | (lapse != lapse.clamp(*USUAL_LAPSES))).any():
                fit[rare] = self._exact(beta[rare], lapse[rare])
        return fit.unflatten(1, self._shape).transpose(0, 1)


def _distinct(tables: list[tuple[Tensor, Tensor, Tensor]]) -> tuple[_Kinds, Tensor]:
    """The kinds among the steps that `Steps.described` gave, and each step's kind."""
    moves, columns = max(len(scores) for scores, _, _ in tables), []
    for scores, meant, by_chance in tables:
        lacking = (0, 0, 0, moves - len(scores))
        columns.append(
            torch.cat([pad(scores, lacking, value=WORST_SCORE / RESOLUTION), pad(meant, lacking), by_chance])
        )
    distinct, kind = distinct_columns(torch.cat(columns, 1))
    scores, meant, by_chance = (RESOLUTION * distinct[..., None].double()).split(moves)
    used = (scores > WORST_SCORE + 1).any(1)[:, 0]
    return _Kinds(scores[used], meant[used], by_chance[0]), kind


def _shortcut(exact: _Sums) -> _Sums | None:
    """The same sums at usual betas and lapses, from a few dozen kinds of step. None if that proves too rough."""
    beta, lapse = _usual_settings(PROBES + CHECKS, exact.kinds.scores.device)
    sample = _varied(exact.kinds)
    table = sample.log_chances(beta[:PROBES], lapse[:PROBES])
    rows, probes = skeleton(table.cpu().numpy(), TOLERANCE)
    weights = torch.linalg.solve(table[rows][:, probes].T, exact(beta[probes], lapse[probes])).T
    quick = _Sums.of(sample[rows], weights.contiguous())

    unseen = beta[PROBES:], lapse[PROBES:]
    return quick if (quick(*unseen) - exact(*unseen)).abs().max() < WORST_ERROR else None


def _usual_settings(n: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Betas and lapses, more of them at the edges of their ranges, where interpolation is hardest."""
    ranges = Prior({"log_beta": tuple(np.log(USUAL_BETAS)), "lapse_log_odds": tuple(logit(USUAL_LAPSES))})
    with torch.device("cpu"):
        unit = ranges.sobol(n, 0, device)
    log_beta, lapse_log_odds = ranges.from_unit((1 - (math.pi * unit).cos()) / 2).values()
    return log_beta.exp(), lapse_log_odds.sigmoid()


def _varied(kinds: _Kinds) -> _Kinds:
    """A sample in which a rare sort of step is about as well represented as a common one."""
    one = kinds.scores.new_ones(1)
    surprise = (1e-3 - kinds.log_chances(one, 0 * one)).log()
    sort = distinct_columns((10 * torch.cat([surprise, kinds.by_chance], 1).T).round().long())[1].cpu().numpy()
    return kinds[np.random.default_rng(0).exponential(np.bincount(sort)[sort]).argsort()[:SAMPLED_KINDS]]
