"""The levels of categorical items, and their integer codes."""

from collections.abc import Hashable, Iterable
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from lcmjax.data import missing_codes
from lcmjax.data.columns import check_no_labelled_gap, first_offender, is_ordered, show, whole
from lcmjax.errors import DataError

MAX_LEVELS = 20
"""More distinct values than this are taken for a measurement or an identifier, unless they are declared."""

_MISSING_TEXT = frozenset({"", ".", "*", "-", "?", "na", "n/a", "#n/a", "nan", "null", "<na>", "missing"})


def declared_levels(item: Hashable, levels: Iterable[Hashable]) -> pd.Index:
    """Check the levels that a user lists for an item."""
    listed = isinstance(levels, Iterable) and not isinstance(levels, str | set)
    index = pd.Index(list(levels) if listed else [], tupleize_cols=False)
    if len(index) < 2 or index.has_duplicates or index.hasnans:
        raise ValueError(f"The levels of {item!r} must be a list of two or more different values, not {levels!r}.")
    return index


def find_levels(column: pd.Series) -> pd.Index:
    """The levels that occur in an item, in their natural order. Refuses a column that is not plausibly an item."""
    found = [value for value in column.unique().tolist() if not pd.isna(value)]
    if len(found) == 1:
        raise DataError(
            f"Column {column.name!r} has the single value {show(found)}, so it cannot tell classes apart. "
            "Drop it from the items or, if its empty cells mean 'no', fill them in. A latent class model keeps it if "
            "you give its levels=."
        )
    if not is_ordered(column):
        _check_is_item(column, found)
    return _in_order(column, found)


def occurring_levels(column: pd.Series) -> pd.Index:
    """As `find_levels`, for a column that may be constant or empty."""
    return find_levels(column) if column.nunique() > 1 else pd.Index(column.dropna().unique().tolist())


def predictor_levels(column: pd.Series, most: int = MAX_LEVELS) -> pd.Index:
    """The levels of a predictor that is not numeric. The first is its reference."""
    found = column.unique().tolist()
    if not isinstance(column.dtype, pd.CategoricalDtype):
        keep = "convert the column to a pandas Categorical"
        _check_spelling(column.name, found, keep)
        if len(found) > most:
            raise DataError(
                f"Column {column.name!r} is text with {len(found):,} different values ({show(found, 4)}). If it should "
                f"hold numbers, convert it with pandas.to_numeric; if these are categories, {keep}."
            )
    return _in_order(column, found)


def _in_order(column: pd.Series, found: list[Any]) -> pd.Index:
    if isinstance(column.dtype, pd.CategoricalDtype):
        found = [level for level in column.cat.categories.tolist() if level in found]
    else:
        found = sorted(found, key=float if _as_numbers(found) is not None else lambda value: str(value).casefold())
    return pd.Index(list(map(whole, found)), tupleize_cols=False)


def encode_levels(column: pd.Series, levels: pd.Index) -> Int[np.ndarray, " row"]:
    """Each cell's position among the levels, or -1 where it is missing."""
    codes, found = pd.factorize(column)
    position = {level: number for number, level in enumerate(levels.tolist())}
    codes = np.array([*(position.get(value, -2) for value in found.tolist()), -1], np.int16)[codes]
    if (unknown := codes == -2).any():
        raise DataError(
            f"Column {column.name!r} has the levels {show(levels, MAX_LEVELS)}, but {first_offender(column, unknown)}. "
            "Recode that value, or replace it with NaN if it is missing."
        )
    return codes


@lru_cache(maxsize=64)
def every_level(sizes: tuple[int, ...]) -> tuple[Int[np.ndarray, " level"], Int[np.ndarray, " level"]]:
    """The levels of items with so many each, in one list: their items and their codes."""
    return np.repeat(np.arange(len(sizes)), sizes), np.concatenate([np.arange(size, dtype=np.int16) for size in sizes])


def one_hot(
    codes: Int[np.ndarray, "item row"], sizes: Iterable[int], levels: Any = slice(None)
) -> Bool[np.ndarray, "level row"]:
    """Who chose each of the `levels` in that list."""
    item, code = every_level(tuple(sizes))
    return codes[item[levels]] == code[levels, None]


def _as_numbers(found: list[Hashable]) -> np.ndarray | None:
    try:
        return np.array(found, float)
    except TypeError, ValueError:
        return None


def _check_is_item(column: pd.Series, found: list[Hashable]) -> None:
    name = column.name
    declare = f"declare them with levels={{{name!r}: [...]}} (--levels on the command line)"
    check_no_labelled_gap(column, (), declare)
    values = _as_numbers(found)
    if values is not None and np.isinf(values).any():
        raise DataError(f"Column {name!r} holds an infinite value. Correct it, or replace it with NaN.")
    fractional = values is not None and bool((values % 1 > 0).any())
    if not fractional and len(found) > 7 and len(found) == column.count():
        raise DataError(
            f"Column {name!r} has a different value in every row ({show(found, 3)}), like an identifier. "
            f"Drop it from the items or, if these are categories, {declare}."
        )
    if len(found) <= MAX_LEVELS:
        _check_spelling(name, found, declare)
    if len(found) > MAX_LEVELS or (values is not None and fractional and not _is_scale(values)):
        raise DataError(
            f"Column {name!r} has {len(found):,} different values ({show(found, 4)}), so it looks continuous or like "
            f"an identifier. Drop it, cut it into categories or model it as continuous; if these are categories, "
            f"{declare}."
        )
    if values is not None and (code := missing_codes.among_levels(np.unique(values))) is not None:
        raise DataError(
            f"Column {name!r} has the values {', '.join(f'{v:g}' for v in np.unique(values))}, and {code:g} looks like "
            f"a missing-value code. If it is one, {missing_codes.REMEDY.format(code=code)}. "
            f"If they are all answers, {declare}."
        )


def _is_scale(values: np.ndarray) -> bool:
    """Whether fractional values are a few steps of one size, like 0, 0.5 and 1."""
    gaps = np.diff(np.sort(values))
    return len(values) <= 11 and np.allclose(gaps, gaps[0], rtol=0.05)


def _check_spelling(name: Hashable, found: list[Hashable], declare: str) -> None:
    spellings: dict[Hashable, Hashable] = {}
    has_words = _as_numbers(found) is None
    for value in found:
        text, number = str(value).strip().casefold(), _as_numbers([value])
        if text in _MISSING_TEXT or (has_words and number is not None and missing_codes.is_blatant(number[0])):
            raise DataError(
                f"Column {name!r} has the value {value!r}, which looks like a missing answer. If it is one, replace it "
                f"with NaN, or read the file with missing=[{value!r}]. If all its values are answers, {declare}."
            )
        key = text.rstrip(".\0") if number is None else number[0]
        if key in spellings:
            raise DataError(
                f"Column {name!r} has both {spellings[key]!r} and {value!r}, which look like one answer written in two "
                f"ways. Make them the same or, if they really differ, {declare}."
            )
        spellings[key] = value
