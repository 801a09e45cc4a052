"""Finding files, and reading them into text or, from JSON and YAML, plain data."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import charset_normalizer
import yaml

from tom.errors import InputError, at

SUFFIXES = (".json", ".yaml", ".yml")
JSON_LINES = (".jsonl", ".ndjson")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
TABLES = (".csv", ".tsv", *WORKBOOKS)
MAX_BYTES = 256 * 2**20
MAX_DEPTH = 100
MAX_YAML_VALUES = 20_000_000  # with every alias written out


def read_document(path: Path) -> Any:
    with at(path):
        return (_yaml if path.suffix.lower() in SUFFIXES[1:] else _json)(read_text(path))


def read_json_lines(path: Path) -> list[Any]:
    values = []
    with at(path):
        for number, line in enumerate(read_text(path).split("\n"), 1):
            values.append(_json(line, number) if line.strip() else [])
    return values


def read_bytes(path: Path) -> bytes:
    if not path.exists():
        raise InputError("there is no such file or folder")
    if path.is_dir():
        raise InputError("this is a folder, not a file")
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"the file is larger than the limit of {MAX_BYTES // 2**20} MB")
    return path.read_bytes()


def read_text(path: Path) -> str:
    matches = charset_normalizer.from_bytes(
        read_bytes(path), threshold=math.inf, cp_isolation=["utf_8", "utf_16", "utf_32", "cp1252"]
    )
    # Valid UTF-8 is UTF-8, even where a few Chinese characters would score better as Windows-1252.
    match = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset, default=None)
    if match is None:
        raise InputError("this is not a text file; save it as UTF-8")
    text = str(match).replace("\r\n", "\n").replace("\r", "\n")
    if not text.strip():
        raise InputError("the file is empty")
    return text


def find_file(folder: Path, stem: str, suffixes: Sequence[str]) -> Path | None:
    """The one file with this name, in any letter case."""
    found = sorted(file for file in folder.iterdir() if file.stem.lower() == stem and file.suffix.lower() in suffixes)
    if len(found) > 1:
        raise InputError(f"{folder}: both {found[0].name} and {found[1].name} are here; keep one")
    return found[0] if found else None


def _no_duplicates(pairs: Sequence[tuple[Any, Any]]) -> dict[Any, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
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
    except ValueError as error:  # a number of thousands of digits
        raise InputError(str(error)) from None


class _Loader(yaml.CSafeLoader):
    """Keeps `007`, `no` and `1.10` as typed: a plain word is a number or a truth value only if JSON spells it so."""

    def as_typed(self, node: yaml.ScalarNode) -> Any:
        try:
            value = json.loads(node.value)
        except ValueError:
            return node.value
        return value if json.dumps(value) == node.value and not node.value.endswith(".0") else node.value

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        with at(f"line {node.start_mark.line + 1}"):
            keys = [key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode) and key.value != "<<"]
            if twice := [key for key, count in Counter(keys).items() if count > 1]:
                raise InputError(f"the key {twice[0]!r} is given twice")
        return super().construct_mapping(node, deep)


for _kind in ("bool", "int", "float", "timestamp", "value", "binary"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_kind}", _Loader.as_typed)


def _yaml(text: str) -> Any:
    try:
        _check_size(text)
        return yaml.load(text, _Loader)
    except yaml.YAMLError as error:
        reason = " ".join(str(error).replace('in "<unicode string>",', "at").split())
        raise InputError(f"not valid YAML: {reason}") from None


def _check_size(text: str) -> None:
    """Refuse what would exhaust the stack or the memory, before anything is built."""
    values, opened, sizes = 0, [], {}
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, values))
            sizes[event.anchor] = MAX_YAML_VALUES  # until it closes: an entry that holds itself has no end
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, before = opened.pop()
            sizes[anchor] = values - before
        values += sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(opened) > MAX_DEPTH or values > MAX_YAML_VALUES:
            raise InputError(f"the limits are {MAX_DEPTH} levels of nesting and {MAX_YAML_VALUES:,} values")
