"""Doing work once for each distinct case."""

import torch
from torch import Tensor


def distinct_columns(table: Tensor) -> tuple[Tensor, Tensor]:
    """The distinct columns of whole numbers `[rows, N]`, and each column's place among them.

    Columns are told apart by a random 64-bit hash, which is many times quicker than `unique(dim=1)`.
    """
    weights = torch.randint(2**62, (len(table), 1), generator=torch.Generator().manual_seed(0), device="cpu")
    keys, index = (table * weights.to(table.device)).sum(0).unique(return_inverse=True)
    distinct = table.new_empty(len(table), len(keys))
    distinct[:, index] = table
    return distinct, index
