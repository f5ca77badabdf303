"""Finding the user's columns, and reading the ones that weight rows."""

import difflib
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from lcmjax.data import missing_codes
from lcmjax.data.extras import optional
from lcmjax.data.limits import MAX_MAGNITUDE, MAX_PEOPLE
from lcmjax.errors import DataError, warn

_OUTLYING = 0.85
"""The share of an item's variance that one value may account for without a warning."""


def column_names(names: Iterable[Hashable] | str, argument: str = "items") -> tuple[Hashable, ...]:
    """A list of columns as a tuple. A lone string is one column."""
    if isinstance(names, set | frozenset | pd.DataFrame | Mapping) or not isinstance(names, Iterable):
        raise TypeError(f"{argument} must be a list of column names, not a {type(names).__name__}.")
    names = (names,) if isinstance(names, str) else tuple(n.item() if isinstance(n, np.generic) else n for n in names)
    if not names:
        raise ValueError(f"{argument} is empty. Name at least one column.")
    for name, count in Counter(names).items():
        if count > 1:
            raise DataError(f"Column {name!r} is listed {count} times in {argument}. List each column once.")
    return names


def listed(values: Any) -> list[Any]:
    """An argument that is one value or several, as a list."""
    return [values] if isinstance(values, str) or not isinstance(values, Iterable) else list(values)


def whole(value: Any) -> Any:
    """A float such as 2.0 as an integer, so that a code reads the same in a column with gaps."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def is_ordered(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype) and bool(column.cat.ordered)


def as_frame(data: Any) -> pd.DataFrame:
    """A pandas, Polars or Arrow table, or a NumPy array, whose columns are then named 0, 1, 2 and so on."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, np.ndarray):
        if data.ndim != (1 if data.dtype.names else 2):
            raise DataError(f"The array has the shape {data.shape}. Give it a row a person and a column a variable.")
        return pd.DataFrame(data).infer_objects()
    if hasattr(data, "to_pandas") and hasattr(data, "schema"):
        optional("pyarrow", "Reading Polars tables")
        frame = data.to_pandas()
        # Their unordered categories come in order of appearance, which should not choose a reference level.
        unordered = [name for name, dtype in frame.dtypes.items() if getattr(dtype, "ordered", None) is False]
        return frame.astype(dict.fromkeys(unordered, object)).infer_objects() if unordered else frame
    raise TypeError(
        f"data must be a pandas or Polars DataFrame, an Arrow table or a NumPy array, not a {type(data).__name__}. "
        "To read a file, use read_data."
    )


def select(data: pd.DataFrame, names: Sequence[Hashable]) -> pd.DataFrame:
    """The named columns, each of which must be in the data exactly once."""
    data = as_frame(data)
    names, columns = list(dict.fromkeys(names)), data.columns.tolist()
    counts, positions = Counter(columns), {name: position for position, name in enumerate(columns)}
    for name in names:
        if not counts[name]:
            raise DataError(f"Column {name!r} is not in the data. {_suggest(name, data.columns)}")
        if counts[name] > 1:
            raise DataError(f"The data have {counts[name]} columns named {name!r}. Rename or drop all but one.")
    selected = data.take([positions[name] for name in names], axis=1)
    # pandas copies attrs at every step, which is slow with the labels of a whole survey.
    for key in {"labels", "value_labels"} & set(selected.attrs):
        selected.attrs[key] = {name: own for name, own in selected.attrs[key].items() if name in names}
    return selected


def _suggest(name: Hashable, columns: pd.Index) -> str:
    by_spelling = {str(column).strip().casefold(): column for column in columns}
    if close := difflib.get_close_matches(str(name).casefold(), by_spelling, n=1):
        return f"Did you mean {by_spelling[close[0]]!r}?"
    return f"Choose from: {show(columns, 12)}." if len(columns) else "The table is empty."


def show(values: Iterable[object], most: int = 6) -> str:
    """A few values, for a message."""
    shown = [repr(value.item() if isinstance(value, np.generic) else value) for value in values]
    return ", ".join(shown[:most]) + (", ..." if len(shown) > most else "")


def first_offender(column: pd.Series, bad: np.ndarray) -> str:
    """Where a column first breaks a rule, for a message."""
    row = int(np.argmax(bad))
    return f"row {show(column.index[[row]])} is {show(column.iloc[[row]])}"


def value_labels(column: pd.Series) -> Mapping[Any, str]:
    """The label of each code, as its file gave them."""
    return column.attrs.get("value_labels", {}).get(column.name, {})


def file_labels(data: pd.DataFrame) -> dict[Hashable, str]:
    """Of columns, and of pairs of a column and a code. Codes that share a label keep their numbers."""
    labels = dict(data.attrs.get("labels", {}))
    for name, codes in data.attrs.get("value_labels", {}).items():
        if len({*codes.values()}) == len(codes):
            labels |= {(name, code): label for code, label in codes.items()}
    return labels


def check_no_labelled_gap(column: pd.Series, genuine: Sequence[float], otherwise: str) -> None:
    """Refuse a code that is labelled as no answer, but was not declared missing."""
    for code, label in value_labels(column).items():
        if missing_codes.is_no_answer(label) and code not in genuine and column.isin([code]).any():
            raise DataError(
                f"Column {column.name!r} holds {code!r}, which is labelled {label!r}. If that means missing, read the "
                f"file with missing=[{label!r}]. If it is an answer, {otherwise}."
            )


def numbers(column: pd.Series) -> Float[np.ndarray, " row"]:
    """A column as finite floats, with NaN where it is missing."""
    if column.dtype.kind in "mMc":
        raise DataError(f"Column {column.name!r} should hold numbers, but its type is {column.dtype}. Convert it.")
    plain = column if column.dtype.kind in "biuf" else pd.to_numeric(column.astype(object), errors="coerce")
    values = plain.to_numpy(float, na_value=np.nan)
    if (bad := ~np.isfinite(values) & column.notna().to_numpy()).any():
        raise DataError(
            f"Column {column.name!r} should hold finite numbers, but {first_offender(column, bad)}. "
            "Correct it, or replace it with NaN if it is missing."
        )
    if (bad := np.abs(values) > MAX_MAGNITUDE).any():
        raise DataError(
            f"Column {column.name!r} should hold numbers within {MAX_MAGNITUDE:g} of 0, but "
            f"{first_offender(column, bad)}. Rescale the column, or replace that value with NaN if it is missing."
        )
    return values


def measurements(column: pd.Series, not_missing: Sequence[float]) -> Float[np.ndarray, " row"]:
    """A column of numbers in which no missing-value code is left."""
    values = numbers(column)
    if tuple(not_missing) == missing_codes.ALL_REAL:
        return values
    check_no_labelled_gap(column, not_missing, "list the code in not_missing")
    if (code := missing_codes.among_measurements(values[~np.isnan(values)], not_missing)) is not None:
        raise DataError(
            f"Column {column.name!r} holds {code:g} in {(values == code).sum():,} of its rows, far outside its other "
            f"values, which looks like a missing-value code. If it is one, {missing_codes.REMEDY.format(code=code)}. "
            f"If it is a real value, give not_missing=[{code:g}] (--not-missing {code:g})."
        )
    return values


def counts(column: pd.Series) -> Float[np.ndarray, " row"]:
    values = numbers(column)
    if (bad := (values < 0) | (values % 1 > 0)).any():
        raise DataError(
            f"Column {column.name!r} should hold counts, but {first_offender(column, bad)}. "
            "If that is a missing-value code, replace it with NaN; otherwise model the column as continuous."
        )
    return values


def mean_count(column: pd.Series, not_missing: Sequence[float]) -> float:
    measurements(column, not_missing)
    if not (mean := float(np.nanmean(counts(column)))):
        raise DataError(f"Column {column.name!r} is 0 in every row. Drop it from the items.")
    return mean


def centre_and_scale(column: pd.Series, not_missing: Sequence[float]) -> tuple[float, float]:
    """The mean and standard deviation of a continuous item."""
    values = measurements(column, not_missing)
    if np.nanmin(values) == np.nanmax(values):
        raise DataError(f"Column {column.name!r} has the single value {np.nanmin(values):g}. Drop it from the items.")
    if np.nanmax(values) - np.nanmin(values) < 1 / MAX_MAGNITUDE:
        raise DataError(f"Column {column.name!r} varies by less than {1 / MAX_MAGNITUDE:g}. Rescale it.")
    centre, scale = float(np.nanmean(values)), float(np.nanstd(values))
    count, furthest = np.count_nonzero(~np.isnan(values)), np.nanmax(np.abs(values - centre))
    if count >= 50 and (share := (furthest / scale) ** 2 / count) > _OUTLYING:
        warn(
            f"One value makes up {share:.0%} of the variance of column {column.name!r}: "
            f"{first_offender(column, np.abs(values - centre) == furthest)}. The estimates hinge on it, and a search "
            "can miss a higher maximum in which that row is a class of its own. Correct it, or transform the column."
        )
    return centre, scale


def frequencies(column: pd.Series) -> Float[np.ndarray, " row"]:
    """How many people each row stands for."""
    values = numbers(column)
    if (bad := ~(values >= 0) | (values % 1 != 0)).any():
        raise DataError(
            f"Column {column.name!r} should hold frequencies (whole numbers, 0 or more), "
            f"but {first_offender(column, bad)}. Correct or drop that row."
        )
    if values.sum() > MAX_PEOPLE:
        raise DataError(
            f"The frequencies in column {column.name!r} add up to more than {MAX_PEOPLE:.0e} people. If they are "
            "sampling weights, give them as weights=."
        )
    return values
