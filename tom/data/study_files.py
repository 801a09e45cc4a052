"""Reading a study from its folder or its file."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from tom.errors import InputError, at

from .documents import SUFFIXES, TABLES, find_file, read_document
from .maps import load_map
from .records import read_entries, sort_keys
from .study import Study
from .trials import Trial
from .worlds import World

MAX_CELLS = 200_000_000  # of all the worlds. Saved with its maps written out, a study is then within a file's limit
_NOTES = ("name", "title", "description", "notes", "version", "$schema")


def load_study(path: str | Path, *, trials: str | Path | None = None) -> Study:
    """Read a folder with `worlds.json` and `trials.json`, or one JSON or YAML file with `worlds` and `trials`.

    The trials may instead be a table with a row for each step: `trials.csv` in the folder, or the file `trials`,
    which takes the place of any trials at `path`.
    """
    path, other = Path(path).expanduser(), Path(trials).expanduser() if trials else None
    if path.is_dir():
        files = _find(path, "worlds", SUFFIXES), other or _find(path, "trials", (*SUFFIXES, *TABLES))
        parts = {"worlds": read_document(files[0])}
    else:
        files = path, other or path
        parts = _parts(path, ("worlds",) if other else ("worlds", "trials"))
    worlds = _worlds(parts["worlds"], files[0])
    if files[1].suffix.lower() in TABLES:
        from .steps import read_steps  # only tables need pandas, which is slow to import

        return Study(worlds, read_steps(files[1], worlds), files=files)
    entries = parts["trials"] if files[1] == path and not other else read_document(files[1])
    return Study(worlds, read_entries(Trial, entries, files[1]), files=files)


def _worlds(entries: object, file: Path) -> list[World]:
    worlds, cells = [], 0
    for world in read_entries(World, entries, file, read_map=cache(lambda name: load_map(file.parent / name))):
        worlds.append(world)
        if (cells := cells + world.size) > MAX_CELLS:
            raise InputError(f"{file}: all the worlds together may have at most {MAX_CELLS:,} cells")
    return worlds


def _parts(path: Path, needed: Sequence[str]) -> dict[str, object]:
    if path.suffix.lower() in TABLES:
        raise InputError(f"{path}: a table has no worlds; give the study that has them, and this file as its trials")
    document = read_document(path)
    with at(path):
        if isinstance(document, list) and "trials" not in needed:
            return {"worlds": document}
        if not isinstance(document, dict):
            raise InputError("expected the keys 'worlds' and 'trials'; for separate files, give their folder")
        parts, rest = sort_keys(document, ("worlds", "trials", "meta"))
        if missing := [key for key in needed if key not in parts]:
            raise InputError(f"the key {missing[0]!r} is missing or empty")
        if settings := [key for key in rest if key not in _NOTES]:
            raise InputError(f"unknown key {settings[0]!r} beside 'worlds' and 'trials'; put notes under 'meta'")
    return parts


def _find(folder: Path, stem: str, suffixes: Sequence[str]) -> Path:
    if not (file := find_file(folder, stem, suffixes)):
        raise InputError(f"{folder}: there is no {stem}.json in this folder")
    return file
