"""Choosing how near a simulation must come to count as a match."""

import math

import torch
from torch import Tensor

SHARES = (0.01, 0.03, 0.1, 0.2, 0.35)
"""Each candidate threshold accepts about this share of the simulations at the points that fit best."""

LEAST_MATCHES = 25
MANY_REPEATS = 8  # with fewer at a point, a share of matches is too coarse


def consistent_thresholds(distances: Tensor) -> tuple[float, float, float]:
    """A threshold for distances `[points, repeats]`, followed by a tighter and a looser one to compare it with.

    A loose threshold gives more matches, and so less noise, but may admit simulations that tell another story,
    such as walks to a neighbouring goal. So take the loosest whose matches fall on the points in the same
    proportions as those of every tighter one.
    """
    ordered = distances.nan_to_num(math.inf, math.inf).sort(1).values
    finished = ordered[ordered.isfinite()]
    ranks = ((ordered.isfinite().sum(1, keepdim=True) - 1).clamp(min=0) * ordered.new_tensor(SHARES)).long()
    ladder = ordered.gather(1, ranks).kthvalue(1 + len(ordered) // 20, 0).values
    least = finished.kthvalue(min(LEAST_MATCHES, 1 + len(finished) // 4)).values
    ladder = ladder.clamp(least, finished.max()).unique()
    matches = [(distances <= threshold).sum(1).double() for threshold in ladder]
    rung = 0
    while rung + 1 < len(ladder) and all(_in_proportion(few, matches[rung + 1]) for few in matches[: rung + 1]):
        rung += 1
    return float(ladder[rung]), float(ladder[max(rung - 1, 0)]), float(ladder[min(rung + 1, len(ladder) - 1)])


def nearest_thresholds(distances: Tensor, share: float) -> Tensor:
    """Thresholds `[3]` that accept about `share` of all the runs, half as many and half as many again.

    Where distances tie, accepting too few is better than accepting too many.
    """
    values, counts = distances[distances.isfinite()].unique(return_counts=True)
    accepted = counts.cumsum(0).double()
    rung = torch.searchsorted(accepted, accepted[-1] * share * accepted.new_tensor([1, 0.5, 1.5]), right=True) - 1
    enough = int(torch.searchsorted(accepted, accepted[-1] * share / 3))
    rung = rung.clamp(min=enough).clamp(max=max(len(values) - 2, 0))
    return values[rung]


def _in_proportion(few: Tensor, many: Tensor) -> bool:
    """A G-test, at three standard deviations, that `few` is a random thinning of `many` at one rate."""
    few, many = few[many > 0], many[many > 0]
    expected = many * few.sum() / many.sum()
    rest = many - few
    statistic = 2 * (torch.xlogy(few, few / expected) + torch.xlogy(rest, rest / (many - expected + 1e-12))).sum()
    return bool(statistic < 1.1 * len(many) + 3 * math.sqrt(2 * len(many)))  # small counts run a tenth high
