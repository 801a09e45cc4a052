"""Filtering a discrete hypothesis that may be drawn again from its prior before each step.

Messages are unnormalised, `log P(hypothesis, steps so far)`, so their sum over hypotheses is the evidence.
"""

import math

import numpy as np
import torch
from torch import Tensor

from .logspace import LOG_ZERO, safe_log


def drift(log_joint: Tensor, log_prior: Tensor, switch: Tensor | float) -> Tensor:
    """The message `[..., hypotheses]` after a chance `switch` of drawing the hypothesis again."""
    kept: Tensor | float
    lost: Tensor | float
    if isinstance(switch, Tensor):
        kept, lost = safe_log(torch.stack([1 - switch, switch]).to(log_joint))
    elif switch == 0:
        return log_joint
    else:
        kept, lost = math.log1p(-switch) if switch < 1 else LOG_ZERO, math.log(switch)
    return torch.logaddexp(log_joint + kept, log_joint.logsumexp(-1, keepdim=True) + (log_prior + lost))


def forward(
    log_prior: Tensor,
    log_likelihood: Tensor,
    lengths: np.ndarray,
    switch: Tensor | float = 0.0,
    forgetting: Tensor | None = None,
) -> Tensor:
    """The messages of many sequences of different lengths, at the start and after every step.

    Args:
        log_prior: `[sequences, ..., hypotheses]`.
        log_likelihood: `[steps, ..., hypotheses]`, the steps of one sequence after those of another.
        lengths: the number of steps in each sequence.
        forgetting: the share of its log evidence that fades before each step. With it, only the ratios of the
            hypotheses mean anything.

    Returns:
        `[steps + sequences, ..., hypotheses]`: each sequence's prior, followed by one message for each step.
    """
    # Time-major with the longest sequence first: the sequences still running are always the first few.
    by_length = np.argsort(-lengths, kind="stable")
    running = len(lengths) - np.cumsum(np.bincount(lengths))[:-1]
    time = np.repeat(np.arange(len(running)), running)
    sequence = by_length[np.arange(len(time)) - np.repeat(np.cumsum(running) - running, running)]
    first_step = np.cumsum(lengths) - lengths

    prior = log_prior[by_length].expand(-1, *log_likelihood.shape[1:])
    messages = [prior]
    for step in log_likelihood[first_step[sequence] + time].split(running.tolist()) if len(time) else ():
        before, start = messages[-1][: len(step)], prior[: len(step)]
        messages.append(drift(before if forgetting is None else before.lerp(start, forgetting), start, switch) + step)

    first_row = first_step + np.arange(len(lengths))
    place = np.empty(len(time) + len(lengths), np.int64)
    place[np.concatenate([first_row[by_length], first_row[sequence] + time + 1])] = np.arange(len(place))
    return torch.cat(messages)[place]
