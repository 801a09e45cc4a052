"""The progress bar."""

import warnings
from collections.abc import Iterable

with warnings.catch_warnings(action="ignore"):  # in a notebook without widgets, it asks for them
    from tqdm.auto import tqdm


def progress_bar(items: Iterable | None, title: str, total: int, show: bool | None) -> tqdm:
    """By default it appears only on a terminal or in a notebook, and only once the work has taken a second."""
    return tqdm(items, title, total, leave=False, disable=None if show is None else not show, delay=0 if show else 1)
