"""Many small minimisations at once, by BFGS. They share each call of the function and nothing else."""

from collections.abc import Callable

import torch
from torch import Tensor

Losses = Callable[[Tensor, Tensor], Tensor]
"""From points `[n, D]` and the numbers `[n]` of their problems to differentiable losses `[n]`."""


@torch.enable_grad()
def _evaluate(losses: Losses, points: Tensor, problems: Tensor) -> tuple[Tensor, Tensor]:
    loss = losses(points := points.clone().requires_grad_(), problems)
    return loss.detach(), torch.autograd.grad(loss.sum(), points)[0]


def hessian(losses: Losses, point: Tensor) -> Tensor:
    """Of the first problem, by differences of gradients: second derivatives of sums in log space overflow."""
    nudges = 1e-4 * torch.eye(len(point), dtype=point.dtype, device=point.device)
    first = torch.zeros(2 * len(point), dtype=torch.long, device=point.device)
    above, below = _evaluate(losses, point + torch.cat([nudges, -nudges]), first)[1].chunk(2)
    return (above - below + (above - below).T) / 4e-4


def minimise(losses: Losses, start: Tensor, *, tolerance: float = 1e-5, most_steps: int = 400) -> Tensor:
    """The local minimum `[problems, D]` of each problem. A problem ends when a step promises less than `tolerance`."""
    point, going = start.clone(), torch.arange(len(start), device=start.device)
    loss, slope = _evaluate(losses, point, going)
    eye = torch.eye(start.shape[1], dtype=start.dtype, device=start.device)
    inverse, stride = eye.repeat(len(start), 1, 1), torch.ones_like(loss)
    for _ in range(most_steps):
        step = -(inverse[going] @ slope[going, :, None])[..., 0]
        step *= stride[going, None] / step.norm(dim=1, keepdim=True).clamp(min=1)  # never further than 1
        promise = -(step * slope[going]).sum(1)
        going, step, promise = (values[promise > tolerance] for values in (going, step, promise))
        if not len(going):
            break
        new_loss, new_slope = _evaluate(losses, point[going] + step, going)
        better = (new_loss < loss[going] - 1e-4 * promise) & new_slope.isfinite().all(1)
        # A step that failed still shows the curvature along it.
        change = (new_slope - slope[going]).nan_to_num(0, 0, 0)
        curvature = (step * change).sum(1)[:, None, None]
        turn = eye - step[:, :, None] * change[:, None] / curvature
        updated = turn @ inverse[going] @ turn.mT + step[:, :, None] * step[:, None] / curvature
        inverse[going] = torch.where(curvature > 1e-10, updated, inverse[going])
        stride[going] = torch.where(better, 1.0, stride[going] / 2)
        moved = going[better]
        point[moved] += step[better]
        loss[moved], slope[moved] = new_loss[better], new_slope[better]
    return point
