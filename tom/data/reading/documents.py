"""Finding files, and reading them into text or, from JSON and YAML, plain data."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any
from unicodedata import normalize

import charset_normalizer
import yaml

from tom.errors import InputError, at, repeated

SUFFIXES = (".json", ".yaml", ".yml")
JSON_LINES = (".jsonl", ".ndjson")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TABLES = (".csv", ".tsv", *WORKBOOKS)
MAX_BYTES = 256 * 2**20
MAX_DEPTH = 100
MAX_VALUES = 30_000_000

_UNSEEN = str.maketrans("\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}", "  ", "\N{ZERO WIDTH SPACE}\N{BYTE ORDER MARK}")
_LITERAL = re.compile(r"true|false|-?(0|[1-9][0-9]{0,14})(\.[0-9]*[1-9])?")


def read_document(path: Path) -> Any:
    with at(path):
        text, suffix = read_text(path), path.suffix.lower()
        if suffix in SUFFIXES[1:]:
            return _yaml(text)
        check_limits(values=sum(map(text.count, ",[{\n" if suffix in JSON_LINES else ",[{")))
        if suffix in JSON_LINES:
            return [_json(line, number) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
        return _json(text)


def check_file(path: Path, max_bytes: float = math.inf) -> None:
    if not path.exists():
        raise InputError("there is no such file or folder")
    if path.is_dir():
        raise InputError("this is a folder, not a file")
    if path.stat().st_size > max_bytes:
        raise InputError(f"the file is larger than the limit of {max_bytes // 2**20:,} MB")


def read_bytes(path: Path) -> bytes:
    check_file(path, MAX_BYTES)
    return path.read_bytes()


def read_text(path: Path) -> str:
    matches = charset_normalizer.from_bytes(
        read_bytes(path), threshold=math.inf, cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"]
    )
    # Valid UTF-8 is UTF-8, even where a few Chinese characters would score better as Windows-1252.
    match = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if match is None or "\0" in str(match):
        raise InputError("this is not a text file; save it as UTF-8, or give a workbook its own ending, such as .xlsx")
    text = str(match).replace("\r\n", "\n").replace("\r", "\n")
    if not text.strip():
        raise InputError("the file is empty")
    return text


def plain(text: str) -> str:
    """Without what cannot be seen: spaces at the ends, unusual spaces, and how an accent was composed."""
    return (text if text.isascii() else normalize("NFC", text).translate(_UNSEEN)).strip()


def find_file(folder: Path, stem: str, suffixes: Sequence[str]) -> Path | None:
    """The one file with this name, in any letter case."""
    found = sorted(file for file in folder.iterdir() if file.stem.lower() == stem and file.suffix.lower() in suffixes)
    if len(found) > 1:
        raise InputError(f"{folder}: both {found[0].name} and {found[1].name} are here; keep one")
    return found[0] if found else None


def _no_duplicates(pairs: Sequence[tuple[Any, Any]]) -> dict[Any, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        key = repeated(key for key, _ in pairs)[0]
        entry = f"the entry {mapping['id']!r}" if "id" in mapping else f"{mapping!r:.80}"
        raise InputError(f"the key {key!r} is given twice in {entry}")
    return mapping


def _json(text: str, first_line: int = 1) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_no_duplicates, parse_constant=lambda _: None)
    except json.JSONDecodeError as error:
        near = text[max(error.pos - 20, 0) : error.pos + 20]
        raise InputError(
            f"line {first_line + error.lineno - 1}, column {error.colno}: not valid JSON near {near!r} ({error.msg}). "
            "JSON needs straight double quotes, and allows no comments and no comma after the last item"
            + ". If each line is an entry, end the file's name in .jsonl"
            * (error.msg == "Extra data")
        ) from None
    except RecursionError:
        raise InputError("lists or entries are nested too deeply") from None
    except InputError:
        raise
    except ValueError:
        raise InputError("a number has thousands of digits") from None


def as_typed(word: str) -> object:
    """A word is a number or a truth value only if JSON would spell it so: `007`, `no`, `1e3` and `1.10` stay text."""
    return value if _LITERAL.fullmatch(word) and json.dumps(value := json.loads(word)) == word else word


def _yaml(text: str) -> Any:
    try:
        return _Builder(yaml.parse(text, yaml.CSafeLoader)).document()
    except yaml.YAMLError as error:
        reason = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        mark = getattr(error, "problem_mark", None)
        near = f", near {text[max(mark.index - 20, 0) : mark.index + 20]!r}" if mark else ""  # shows tabs and the like
        raise InputError(f"not valid YAML: {reason}{near}") from None


class _Builder:
    """Plain data straight from the parser's events.

    PyYAML's loader would first hold a node for every value, at ten times the memory, and has no limits.
    """

    def __init__(self, events: Iterator[yaml.Event]) -> None:
        self.events = events
        self.size = 0  # in values, with every alias written out
        self.anchors: dict[str, tuple[Any, int]] = {}
        self.word = lru_cache(1024)(lambda word: None if word in ("", "~", "null", "Null", "NULL") else as_typed(word))

    def document(self) -> Any:
        documents = [self.value(event, 0) for event in self.events if isinstance(event, yaml.NodeEvent)]
        if len(documents := [document for document in documents if document is not None]) > 1:
            raise InputError("the file holds several YAML documents; remove the lines of --- between them")
        return documents[0] if documents else None

    def value(self, event: Any, depth: int) -> Any:
        before = self.size
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise InputError(f"{_line(event)}: no complete entry above it has the anchor &{event.anchor}")
            value, size = self.anchors[event.anchor]
        elif isinstance(event, yaml.ScalarEvent):
            is_word = not event.style and event.tag != "tag:yaml.org,2002:str"
            value, size = self.word(event.value) if is_word else event.value, 1 + len(event.value) // 10
        else:
            value, size = self.collection(event, depth + 1), 1
        self.size += size
        check_limits(values=self.size)
        if event.anchor:
            self.anchors[event.anchor] = value, self.size - before
        return value

    def collection(self, start: Any, depth: int) -> Any:
        check_limits(depth=depth)
        items = []
        while not isinstance(event := next(self.events), yaml.CollectionEndEvent):
            items.append(self.value(event, depth))
        if isinstance(start, yaml.SequenceStartEvent):
            return items
        with at(_line(start)):
            if any(isinstance(key, list | dict) for key in items[::2]):
                raise InputError("a key must be a name, not a list or an entry")
            mapping = _no_duplicates(list(zip(items[::2], items[1::2], strict=True)))
            bases = mapping.pop("<<", [])
            for base in bases if isinstance(bases, list) else [bases]:
                if not isinstance(base, dict):
                    raise InputError("what << merges must have keys and values")
                mapping = base | mapping
        return mapping


def _line(event: Any) -> str:
    return f"line {event.start_mark.line + 1}"


def check_limits(*, depth: int = 0, values: int = 0) -> None:
    if depth > MAX_DEPTH or values > MAX_VALUES:
        raise InputError(f"the limits are {MAX_DEPTH} levels of nesting and {MAX_VALUES:,} values")
