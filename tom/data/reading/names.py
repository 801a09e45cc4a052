"""Finding trials, goals and columns under the names that people type."""

import re
from collections.abc import Iterable
from functools import cached_property
from unicodedata import normalize

from tom.errors import InputError


def words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"[^\W_]+", text.casefold()))


def key(header: str) -> str:
    """`Subject ID`, `subject_id` and `subjectId` are one header."""
    return "".join(words(header))


def loose(name: str) -> str:
    """Without what typing or exporting changes: letter case, spacing, a full stop, or the `.0` of `7.0`."""
    return " ".join(normalize("NFKC", name).casefold().replace("_", " ").rstrip(".").removesuffix(".0").split())


class Names:
    """Names that may be typed loosely."""

    def __init__(self, names: Iterable[str]) -> None:
        self.exact = dict.fromkeys(names)
        self._loose: dict[str, list[str]] = {}
        for name in self.exact:
            self._loose.setdefault(loose(name), []).append(name)

    def find(self, text: str) -> str:
        """The name that is meant, or an empty text."""
        found = [text] if text in self.exact else self._loose.get(loose(text), [""])
        if len(found) > 1:
            raise InputError(f"{text!r} could be {found[0]!r} or {found[1]!r}; spell it exactly")
        return found[0]

    @cached_property
    def _spellings(self) -> dict[tuple[str, ...], list[str]]:
        spellings: dict[tuple[str, ...], list[str]] = {}
        for name in self.exact:
            spellings.setdefault(words(name), []).append(name)
        return spellings

    @cached_property
    def _longest(self) -> int:
        return max(map(len, self._spellings), default=0)

    def take(self, text: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
        """The name that some words spell, and the words left over.

        Of several, only one that ends them counts, and not as the last alternative in `red or blue`.
        """
        runs: list[tuple[int, int]] = []  # those that spell a name, and are not inside a longer one
        for start in range(len(text)):
            ends = range(min(start + self._longest, len(text)), max(start, runs[-1][1] if runs else 0), -1)
            if end := next((end for end in ends if text[start:end] in self._spellings), 0):
                runs.append((start, end))
        if len({text[start:end] for start, end in runs}) > 1:
            runs = [run for run in runs if run[1] == len(text) and text[run[0] - 1] != "or"]
        if not runs or len(names := self._spellings[text[slice(*runs[-1])]]) > 1:
            return "", text
        return names[0], text[: runs[-1][0]] + text[runs[-1][1] :]
