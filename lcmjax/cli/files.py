"""The files that a command reads and writes."""

import os
import sys
from argparse import Namespace
from collections.abc import Hashable, Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
lazy from matplotlib import pyplot

import lcmjax as lj
from lcmjax.data.atomic import target_of
from lcmjax.data.extras import optional

_SUFFIXES = {"--report": (".html", ".xlsx", ".tex"), "--csv": (".csv",)}


def read(args: Namespace, modelled: Iterable[Hashable], as_text: Iterable[Hashable] | None = None) -> pd.DataFrame:
    options = {name: getattr(args, name) for name in ("sheet", "decimal", "encoding", "value_labels", "catalog")}
    missing: dict[Any, Any] = dict.fromkeys(modelled, args.missing)
    names, skip_rows = " ".join(args.names) or None, args.skip_rows or None
    return lj.read_data(args.file, missing, names=names, skip_rows=skip_rows, as_text=as_text, **options)


def check_outputs(args: Namespace) -> None:
    """Refuse, before any work is done, a path that cannot be written or that would replace another in use."""
    given = vars(args)
    taken = [(f"the input {given[name]}", given[name]) for name in ("file", "saved", "catalog") if given.get(name)]
    outputs = [("--report", path) for path in given.get("report", ())]
    outputs += [
        (f"--{name.replace('_', '-')}", given[name]) for name in ("csv", "save", "save_step") if given.get(name)
    ]
    for option, path in outputs:
        for what, other in taken:
            if _is_same(path, other):
                raise ValueError(f"{option} {path} would replace {what}. Give another name.")
        if option in _SUFFIXES and path.suffix.lower() not in _SUFFIXES[option]:
            raise ValueError(f"{option} {path} must end in {' or '.join(_SUFFIXES[option])}.")
        if option == "--report" and path.suffix.lower() == ".xlsx":
            optional("openpyxl", "Writing an Excel file")
        _check_writable(path)
        taken.append((f"the file of {option}", path))


def _check_writable(path: Path) -> None:
    if not os.access(target_of(path).parent, os.W_OK | os.X_OK) or (path.exists() and not path.is_file()):
        raise PermissionError(f"Cannot write {path}. Give the name of a file in a folder of your own.")


def _is_same(one: Path, other: Path) -> bool:
    return one.samefile(other) if one.exists() and other.exists() else one.resolve() == other.resolve()


def show(text: str) -> None:
    """The files are still written if the reader has gone, as after `| head`."""
    try:
        print(text, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def write_reports(paths: Iterable[Path], title: str, parts: Mapping[str, Any]) -> None:
    """A part that is a function draws a plot, which only HTML can hold."""
    for path in paths:
        if path.suffix.lower() == ".html":
            _write_page(path, title, parts)
        else:
            lj.export({name: part for name, part in parts.items() if not callable(part)}, path, title=title)


def _write_page(path: Path, title: str, parts: Mapping[str, Any]) -> None:
    pyplot.switch_backend("agg")
    try:
        lj.export({name: part() if callable(part) else part for name, part in parts.items()}, path, title=title)
    finally:
        pyplot.close("all")
