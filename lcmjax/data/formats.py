"""Opens each file format, through the library that knows it."""

import csv
import io
import itertools
import os
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from lcmjax.data.columns import show, whole
from lcmjax.data.extras import optional
from lcmjax.data.grid import Rows
from lcmjax.errors import DataError

_READSTAT = {
    ".sav": ("SPSS", "read_sav"),
    ".zsav": ("SPSS", "read_sav"),
    ".dta": ("Stata", "read_dta"),
    ".sas7bdat": ("SAS", "read_sas7bdat"),
    ".xpt": ("SAS", "read_xport"),
}
_KINDS = {".xlsx": "Excel", ".xlsm": "Excel", ".parquet": "Parquet", ".pq": "Parquet"}
_UNSUPPORTED = (".xls", ".xlsb", ".ods", ".por", ".rds", ".rda", ".rdata", ".json", ".feather", ".zip", ".gz")


def kind_of(path: Path) -> str:
    suffix = path.suffix.lower()
    if suffix in _UNSUPPORTED:
        known = ", ".join([".csv", *_KINDS, *_READSTAT])
        raise DataError(f"{path} is a {suffix} file, which cannot be read. Save it as one of: {known}.")
    return _READSTAT[suffix][0] if suffix in _READSTAT else _KINDS.get(suffix, "text")


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """The libraries share no exception for a damaged file."""
    try:
        yield
    except OSError, MemoryError:
        raise
    except Exception as error:
        raise DataError(
            f"Cannot read {path} as {kind_of(path)} data ({error}). Check its extension, or save it again."
        ) from error


def text(path: Path, encoding: str, width: int | None) -> tuple[str, str]:
    """The content, and what separates its cells. `width` is the number of columns, if it is known."""
    try:
        content = path.read_text(encoding)
    except UnicodeError as error:
        raise DataError(
            f"{path} is not {encoding.removesuffix('-sig')} text. Save it as 'CSV UTF-8', or name its encoding "
            "(encoding='cp1252', or --encoding on the command line)."
        ) from error
    content = re.sub(r"\A(\s*)sep=.\n", r"\1\n", content)  # Excel's hint.

    def agreement(separator: str) -> tuple[bool, int]:
        """The longest run of lines that it splits alike. A title or a decimal comma gives only a shorter one."""
        sizes = (len(row) for _, row in itertools.islice(split(content[:1_000_000], separator), 100) if any(row))
        runs = [(size == width, len(list(run))) for size, run in itertools.groupby(sizes) if size > 1]
        return max(runs, default=(False, 0))

    spaces = " " if width or path.suffix.lower() in (".dat", ".txt") else ""
    with _reading(path):
        return content, max("\t;|," + spaces, key=agreement)


def lines(path: Path, content: str, separator: str) -> Rows:
    with _reading(path):
        rows = dict(split(content + "\n\n", separator))
    if rows[last := max(rows)]:
        raise DataError(f"Line {last} of {path} opens a quotation mark that is never closed. Close it, or delete it.")
    return rows


def split(content: str, separator: str) -> Iterator[tuple[int, list[str]]]:
    lines: Iterator[str] = io.StringIO(content)
    if separator == " ":
        lines = (line.expandtabs().strip() for line in lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    first = 1
    for row in reader:
        yield first, row
        first = reader.line_num + 1


def excel(path: Path, sheet: str | int | None, decimal: str) -> Rows:
    """The cells of each row, as text."""
    optional("openpyxl", "Reading Excel files")
    with _reading(path), warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # About styles and data validation.
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=object, na_filter=False, engine="openpyxl")
    if sheet is None:
        filled = [name for name, table in sheets.items() if table.size] or list(sheets)[:1]
        if len(filled) > 1:
            raise DataError(f"{path} has the sheets {show(filled, 12)}. Choose one, as in sheet={filled[0]!r}.")
        sheet = filled[0]
    if (table := (dict(enumerate(sheets.values())) | sheets).get(sheet)) is None:
        raise DataError(f"{path} has no sheet {sheet!r}. Choose from: {show(sheets, 12)}.")
    return {
        line: [str(cell).replace(".", decimal) if isinstance(cell, float) else str(cell) for cell in row]
        for line, row in enumerate(table.to_numpy().tolist(), 1)
    }


def parquet(path: Path) -> pd.DataFrame:
    optional("pyarrow", "Reading Parquet files")
    with _reading(path):
        data = pd.read_parquet(path)
    # pandas stores attrs as JSON, whose keys are text.
    for name, labels in data.attrs.get("value_labels", {}).items():
        if name in data and data[name].dtype.kind in "iuf":
            data.attrs["value_labels"][name] = {whole(float(code)): label for code, label in labels.items()}
    return data


def labelled(path: Path, encoding: str | None, catalog: str | os.PathLike[str] | None) -> pd.DataFrame:
    """An SPSS, Stata or SAS file, with its labels in `attrs` and NaN for every kind of declared missing value."""
    kind, reader = _READSTAT[path.suffix.lower()]
    pyreadstat = optional("pyreadstat", f"Reading {kind} files")
    with _reading(path):
        data, meta = getattr(pyreadstat, reader)(path, encoding=encoding)
        coded = meta.variable_value_labels
        if catalog is not None:
            sets = pyreadstat.read_sas7bcat(catalog, encoding=encoding)[1].value_labels
            coded = {name: sets[own] for name, own in meta.variable_to_label.items() if own in sets}
    # Stata's integers come as objects if any is missing.
    data = data.infer_objects()
    is_text = {name: own == "string" for name, own in meta.readstat_variable_types.items()}
    # The text codes of a numeric column, such as Stata's .a, are missing values.
    coded = {
        name: {whole(code): label for code, label in labels.items() if isinstance(code, str) == is_text[name]}
        for name, labels in coded.items()
    }
    data.attrs = {
        "labels": {name: label for name, label in meta.column_names_to_labels.items() if label},
        "value_labels": {name: labels for name, labels in coded.items() if labels},
    }
    return data
