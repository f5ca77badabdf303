"""Reads a long and regular text file with pandas's parser. Any doubt leaves the file to `grid` and `cells`."""

import csv
import io
import re
import warnings
from collections.abc import Collection, Hashable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from lcmjax.data import formats, grid
from lcmjax.data.cells import BLANKS

_HEAD = 200
"""The lines in which the header is looked for. A shorter file is quick to read cell by cell."""
_HEAD_SIZE = 2**23
# Before 3.1, the default parser can miss a float's last bit.
_EXACT = {"float_precision": "round_trip"} if tuple(map(int, pd.__version__.split(".")[:2])) < (3, 1) else {}


def table(
    path: Path,
    content: str,
    separator: str,
    names: Sequence[Hashable] | None,
    skip: Collection[int],
    decimal: str | None,
    as_text: Collection[Hashable],
) -> pd.DataFrame | None:
    """As `grid.table`, but with the columns of plain numbers already parsed."""
    lines = content[:_HEAD_SIZE].split("\n", _HEAD)[:-1]
    if len(lines) < _HEAD or separator in (" ", decimal) or "\0" in content:
        return None
    try:
        rows = {line: row for line, row in formats.split("\n".join(lines), separator) if line not in skip}
        head = grid.table(path, rows, names)
        if len(head) <= _HEAD // 2 or max(skip, default=0) >= (first := head.index[0]):
            return None
        # A repeated header would not show in a column whose name is a number.
        if names is None and any(name and not grid.is_word(name) for name in head.columns):
            return None
        body = content[sum(len(line) + 1 for line in lines[: first - 1]) :].rstrip("\n").encode()
        data = _parsed(body, separator, decimal or ("," if separator == ";" else "."), head.columns, as_text)
    except ValueError, OverflowError, csv.Error:
        return None
    return None if data is None else data.set_axis(head.columns, axis=1).set_axis(data.index + first)


def _parsed(
    content: bytes, separator: str, decimal: str, names: pd.Index, as_text: Collection[Hashable]
) -> pd.DataFrame | None:
    def read(**options: Any) -> pd.DataFrame:
        layout = {"header": None, "skipinitialspace": True, "skip_blank_lines": False}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # Such a column is read again, as text.
            return pd.read_csv(io.BytesIO(content), sep=separator, **layout, **options)

    data = read(decimal=decimal, na_values=BLANKS, keep_default_na=False, **_EXACT)
    if data.shape != (content.count(b"\n") + 1, len(names)):
        return None
    # Empty rows, a closing note and columns with no content have rules of their own.
    is_blank = data.isna().to_numpy()
    has_empty = is_blank.all(1).any() and re.search(rb'(?m)^[\s"%b]*$' % re.escape(separator.encode()), content)
    if has_empty or is_blank[-1, 1:].all() or is_blank.all(0).any():
        return None
    texts = [n for n, column in data.items() if names[n] in as_text or not _is_exact(column)]
    quoted = 0
    for n, column in read(usecols=texts, dtype=object, na_filter=False).items() if texts else ():
        data[n], tally = column, column.value_counts()
        values = tally.index.to_series()
        # Numbers among the text could show that the file has another decimal mark.
        if values.str.contains(r"\d[.,]|[.,]\d").any() or values.str.fullmatch(r"\s+").any():
            return None
        quoted += (values.map(lambda value: value.count(separator)) * tally).sum()
    # pandas silently pads a short line.
    return data if content.count(separator.encode()) - quoted == len(data) * (len(names) - 1) else None


def _is_exact(column: pd.Series) -> bool:
    return column.dtype.kind in "if" and max(column.max(), -float(column.min())) < 2**53
