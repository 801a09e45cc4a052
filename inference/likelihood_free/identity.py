"""What must not change for a function's stored results to stand."""

import functools
import inspect
from collections.abc import Iterator, Mapping
from numbers import Number
from pathlib import PurePath
from types import CodeType
from typing import Any

import joblib
import numpy as np
from torch import Tensor

DEPTH = 8


def identity(function: Any) -> str:
    """A digest of a function's code and of the data that it uses, through helpers in the same module.

    It errs toward changing: a needless change costs time, but a missed one gives wrong results.
    """
    inner = function.func if isinstance(function, functools.partial) else function
    home, seen = getattr(inner, "__module__", None), set()

    def walk(thing: Any, depth: int) -> Any:
        if thing is None or isinstance(thing, Number | str | bytes | PurePath | range | np.generic):
            return repr(thing)
        if isinstance(thing, np.ndarray | Tensor):
            return joblib.hash(thing.detach().cpu().numpy() if isinstance(thing, Tensor) else thing)
        name = getattr(thing, "__name__", type(thing).__name__)
        if depth > DEPTH or id(thing) in seen:
            return name
        seen.add(id(thing))
        parts = [walk(part, depth + 1) for part in _parts(thing, home)]
        seen.remove(id(thing))
        return name, sorted(map(repr, parts)) if isinstance(thing, set | frozenset) else parts

    return joblib.hash(repr(walk(function, 0)))


def _parts(thing: Any, home: str | None) -> list:
    if isinstance(thing, Mapping):
        return [part for pair in thing.items() for part in pair]
    if isinstance(thing, list | tuple | set | frozenset):
        return list(thing)
    if isinstance(thing, functools.partial):
        return [thing.func, thing.args, thing.keywords]
    if inspect.ismethod(thing):
        return [thing.__func__, thing.__self__]
    if isinstance(thing, CodeType):
        return [thing.co_code, thing.co_names, thing.co_consts]
    if inspect.isfunction(thing) and thing.__module__ == home:
        used = {name: thing.__globals__[name] for name in _names(thing.__code__) if name in thing.__globals__}
        captured = [cell.cell_contents for cell in thing.__closure__ or () if "empty>" not in repr(cell)]
        return [thing.__code__, thing.__defaults__, thing.__kwdefaults__, used, captured]
    if inspect.isclass(thing) and thing.__module__ == home:
        return [value for name, value in vars(thing).items() if name[:2] != "__" or name in ("__call__", "__init__")]
    if inspect.ismodule(thing) or inspect.isclass(thing) or inspect.isroutine(thing):
        return []
    # Other libraries' objects keep private state, such as locks and caches, that differs from run to run.
    ours = type(thing).__module__ == home
    return [type(thing), {k: v for k, v in getattr(thing, "__dict__", {}).items() if ours or _shown(k)}]


def _shown(name: str) -> bool:
    return not name.startswith("_") or name in ("_parameters", "_modules")  # a torch module's weights


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
