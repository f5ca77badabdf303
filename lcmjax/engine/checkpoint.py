"""A folder of finished pieces of work, which a run that was killed does not repeat."""

import dis
import hashlib
import inspect
import json
import os
import types
import zipfile
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lcmjax.data.atomic import replacing

_MANIFEST = "checkpoint.json"
Arrays = dict[str, np.ndarray]


class Checkpoint:
    def __init__(self, folder: str | os.PathLike[str], identity: Mapping[str, Any]) -> None:
        """`identity` is everything that the results depend on, under names that a user knows."""
        digests = {name: digest(value) for name, value in identity.items()}
        self._folder = Path(folder).expanduser()
        if self._folder.is_file():
            raise ValueError(f"checkpoint must be a folder, but {folder} is a file.")
        self._folder.mkdir(parents=True, exist_ok=True)
        # Listed once, so that processes which share the folder agree on what is left to do.
        self._finished = {path.stem for path in self._folder.glob("*.npz")}
        manifest = self._folder / _MANIFEST
        if not manifest.exists():
            if self._finished:
                raise ValueError(f"{folder} has .npz files but no {_MANIFEST} to say whose. Use an empty folder.")
            with replacing(manifest) as temporary:
                Path(temporary).write_text(json.dumps(digests))
        try:
            found = dict(json.loads(manifest.read_text()))
        except (ValueError, TypeError) as error:
            raise ValueError(f"{manifest} is damaged. Use an empty folder.") from error
        if changed := [name for name in digests if found.get(name) != digests[name]]:
            raise ValueError(
                f"The checkpoint in {folder} is from a run with other {', '.join(changed)}. Restore them to resume it, "
                "or use an empty folder."
            )

    def read(self, key: str) -> Arrays | None:
        """None if the piece is still to do, as it is if its file is damaged."""
        if key not in self._finished:
            return None
        try:
            with (self._folder / f"{key}.npz").open("rb") as file:
                return dict(np.load(file, allow_pickle=False))
        except zipfile.BadZipFile, OSError, ValueError, EOFError:
            return None

    def write(self, key: str, arrays: Mapping[str, Any]) -> None:
        with replacing(self._folder / f"{key}.npz") as temporary, Path(temporary).open("wb") as file:
            np.savez(file, **arrays)

    def remember(self, key: str, compute: Callable[[], Arrays]) -> Arrays:
        if (arrays := self.read(key)) is None:
            self.write(key, arrays := compute())
        return arrays


def digest(value: Any) -> str:
    """The same in every process for equal contents. A function counts by its code and what it reads."""
    total = hashlib.sha256()
    for part in _parts(value, ()):
        total.update(part.encode(errors="replace") + b"|" if isinstance(part, str) else part)
    return total.hexdigest()[:32]


def _parts(value: Any, within: tuple[int, ...]) -> Iterator[Any]:
    inner: Any = ()
    match value:
        case _ if id(value) in within or isinstance(value, type | types.ModuleType):
            yield getattr(value, "__name__", "")
        case pd.DataFrame() | pd.Series() | pd.Index():
            inner = list(getattr(value, "columns", ())), pd.util.hash_pandas_object(value).to_numpy()
        case np.ndarray() if value.dtype != object:
            yield from (f"{value.dtype}{value.shape}", np.ascontiguousarray(value).reshape(-1).view(np.uint8))
        case Mapping():
            inner = value.items()
        case list() | tuple() | np.ndarray():
            inner = value
        case set() | frozenset():
            inner = sorted(map(digest, value))
        case types.CodeType():
            inner = value.co_code, value.co_consts, value.co_names
        case types.FunctionType():
            closure = [cell.cell_contents for cell in value.__closure__ or ()]
            inner = value.__code__, value.__defaults__, value.__kwdefaults__, closure, _globals_read(value)
        case types.MethodType():
            inner = value.__func__, value.__self__
        case partial():
            inner = value.func, value.args, value.keywords
        case _ if hasattr(value, "__dataclass_fields__"):
            inner = type(value).__name__, [getattr(value, name, None) for name in value.__dataclass_fields__]
        case _ if type(value).__repr__ is object.__repr__:
            inner = type(value), inspect.getattr_static(value, "__call__", None), getattr(value, "__dict__", None)
        case _:
            yield type(value).__name__ if " at 0x" in repr(value) else repr(value)
    for one in inner:
        yield from _parts(one, (*within, id(value)))
    yield ")"


def _globals_read(function: types.FunctionType) -> list[Any]:
    """Without the functions of other modules, which would lead through whole libraries."""
    codes, scope = [function.__code__], function.__globals__
    for code in codes:
        codes.extend(own for own in code.co_consts if isinstance(own, types.CodeType))
    names = [step.argval for code in codes for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    return [scope[name] for name in names if name in scope and getattr(scope[name], "__globals__", scope) is scope]
