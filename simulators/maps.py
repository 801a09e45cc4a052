"""Maps as arrays. Apart from `grids` so that reading a study does not load torch."""

import itertools
from collections.abc import Sequence

import numpy as np

from .moves import WALL


class Maps:
    """Any number of maps, of any sizes. Their cells are numbered row by row and map by map."""

    def __init__(self, maps: Sequence[Sequence[str]]) -> None:
        self.is_floor = np.frombuffer("".join(map("".join, maps)).encode("ascii"), np.uint8) != ord(WALL)
        self.heights = np.array([len(rows) for rows in maps])
        self.widths = np.array([len(rows[0]) for rows in maps])
        edges = np.append(0, np.cumsum(self.heights * self.widths))
        starts = np.flatnonzero(np.diff(self.widths, prepend=0, append=0))
        self.stacks = [
            (slice(edges[first], edges[end]), self.heights[first:end], int(self.widths[first]))
            for first, end in itertools.pairwise(starts)
        ]
        """For each run of equally wide maps: its cells, the maps' heights, and the width."""
