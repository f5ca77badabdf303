"""Rating scales to 0 and 1."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool

from lcmjax.data.columns import as_frame, column_names, is_ordered, listed, select, show, value_labels
from lcmjax.data.levels import MAX_LEVELS, declared_levels, encode_levels, occurring_levels
from lcmjax.data.missing_codes import is_no_answer
from lcmjax.errors import DataError


def dichotomize(
    data: pd.DataFrame,
    items: Iterable[Hashable] | str,
    *,
    at_least: Hashable = None,
    ones: Iterable[Hashable] | Hashable = None,
    levels: Iterable[Hashable] | None = None,
) -> pd.DataFrame:
    """A copy of the data with the items recoded to 0 and 1. Missing answers stay missing.

    Parameters
    ----------
    items
        Column names.
    at_least
        The lowest answer that becomes 1. Words need an order, from `levels` or an ordered pandas categorical.
    ones
        In place of `at_least`, the answers that become 1. In both, a value label may stand for its code.
    levels
        All possible answers, in order; any other value is an error. By default they are the values that occur, and a
        column that looks continuous or seems to hold a missing-value code is refused.

    Examples
    --------
    >>> dichotomize(data, ["enjoy", "useful"], at_least=4)
    >>> dichotomize(data, ["enjoy", "useful"], ones=["Agree", "Strongly agree"])
    """
    if (at_least is None) == (ones is None):
        raise ValueError("Give either at_least, the lowest answer that becomes 1, or ones, a list of those answers.")
    data, items = as_frame(data), column_names(items)
    declared = None if levels is None else declared_levels("the items", levels)
    wanted = [at_least] if ones is None else listed(ones)
    result, unseen = data.copy(), list(wanted)
    for name, column in select(data, items).items():
        scale = _scale(column) if declared is None else declared
        code_of: dict[Hashable, Hashable] = {label: code for code, label in value_labels(column).items()}
        own = [code_of.get(answer, answer) for answer in wanted]
        known = [*scale, *code_of.values()]
        unseen = [answer for answer in unseen if code_of.get(answer, answer) not in known]
        is_one = _from(column, scale, own[0], declared is not None) if ones is None else scale.isin(own)
        if declared is None and len(scale) > 1 and (is_one.all() or not is_one.any()):
            raise DataError(
                f"Column {name!r} has the answers {show(scale, MAX_LEVELS)}, which would all become {is_one[0]:d}. "
                "Check how it is coded or, if that is right, give the whole scale as levels=[...]."
            )
        result[name] = np.append(is_one, np.nan)[encode_levels(column, scale)]
        # They describe the old codes.
        result.attrs.get("value_labels", {}).pop(name, None)
    if ones is not None and unseen:
        raise DataError(f"No item has the answer {show(unseen)}. Correct it, or give the whole scale as levels=[...].")
    return result


def _scale(column: pd.Series) -> pd.Index:
    """The answers of an item whose levels are not declared."""
    for answer in column.unique():
        if isinstance(answer, str) and is_no_answer(answer):
            raise DataError(
                f"Column {column.name!r} has the value {answer!r}. If that means missing, replace it with NaN, or read "
                f"the file with missing=[{answer!r}]. If it should become 0 or 1, give the whole scale as levels=[...]."
            )
    if is_ordered(column):
        return column.cat.categories
    return occurring_levels(column)


def _from(column: pd.Series, scale: Sequence[Any], cut: Any, is_declared: bool) -> Bool[np.ndarray, " level"]:
    """Which levels are at or above the cut."""
    if (is_declared or is_ordered(column)) and cut in list(scale):
        return np.arange(len(scale)) >= list(scale).index(cut)
    if all(pd.api.types.is_number(value) for value in (cut, *scale)):
        return np.array(scale, float) >= cut
    raise DataError(
        f"Column {column.name!r} has the answers {show(scale, MAX_LEVELS)}, among which {cut!r} has no known place. "
        "List them in order with levels=[...], or name those that become 1 with ones=[...]."
    )
