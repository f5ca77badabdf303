"""Panel data: long tables made wide, and what people who miss a wave lack."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lcmjax.data.columns import is_ordered, select, show, whole
from lcmjax.data.layout import check_labels, varies_within
from lcmjax.data.limits import MAX_WAVES
from lcmjax.errors import DataError


class Habits(NamedTuple):
    """What new data take from the wide table of a fit, so that a person is classified as they would have been in it."""

    fillers: dict[Hashable, Any]
    changing: tuple[Hashable, ...] = ()
    """The covariates of long data that changed within somebody."""


def at_wave(name: Hashable, wave: Hashable) -> str:
    """The wide table's column for a column of a long one."""
    return f"{name}@{wave}"


def find_waves(data: pd.DataFrame, time: Hashable) -> list[Hashable]:
    """The values of the time column, in order."""
    column = select(data, [time])[time]
    check_labels(column, "wave")
    found = column.unique().tolist()
    if not 2 <= len(found) <= MAX_WAVES:
        raise DataError(
            f"Column {time!r} has {len(found):,} different values, but there must be 2 to {MAX_WAVES} waves."
        )
    if is_ordered(column):
        return [wave for wave in column.cat.categories.tolist() if wave in found]
    if not any(isinstance(wave, str) for wave in found):
        return list(map(whole, sorted(found)))
    parts = [re.fullmatch(r"(\D*)(\d+)(\D*)", str(wave)) for wave in found]
    if not all(parts) or len({(part[1], part[3]) for part in parts if part}) > 1:
        raise DataError(
            f"Column {time!r} has the waves {show(found)}, whose order is not clear. Number them, or make the column "
            "an ordered pandas Categorical."
        )
    return [part[0] for part in sorted(filter(None, parts), key=lambda part: int(part[2]))]


def widen(
    data: pd.DataFrame,
    id: Hashable,
    time: Hashable,
    waves: Sequence[Hashable],
    items: Sequence[Hashable],
    covariates: Sequence[Hashable],
    personal: Sequence[Hashable],
    changing: Sequence[Hashable] = (),
) -> pd.DataFrame:
    """A row for each id. A covariate that never changes within a person is known at the waves that they missed.

    Those listed as `changing` are never taken to be constant.
    """
    long = select(data, [id, time, *items, *covariates, *personal])
    check_labels(long[id], "person")
    check_labels(long[time], "wave")
    if (repeated := long.duplicated([id, time]).to_numpy()).any():
        who, when = (show(long[name].iloc[[repeated.argmax()]]) for name in (id, time))
        raise DataError(f"The data have several rows with {id} = {who} and {time} = {when}. Keep one for each pair.")
    wave, (person, ids) = pd.Index(waves).get_indexer(long[time]), pd.factorize(long[id])
    if (wave < 0).any():
        raise DataError(f"Column {time!r} has {show(long[time][wave < 0].unique())}, but the waves are {show(waves)}.")
    row = np.full((len(waves), len(ids)), -1)
    row[wave, person] = np.arange(len(long))
    columns = {}
    for name in personal:
        if (where := varies_within(long[name], person)) is not None:
            raise DataError(
                f"Column {name!r} changes within {id} = {show(ids[[person[where]]])}. Give one value a person."
            )
        columns[name] = long[name].groupby(person).first().array
    for name in (*items, *covariates):
        steady = name not in (*items, *changing) and varies_within(long[name], person) is None
        first = long[name].groupby(person).first().array if steady else None
        for label, rows in zip(waves, row, strict=True):
            columns[at_wave(name, label)] = first if steady else long[name].array.take(rows, allow_fill=True)
    return pd.DataFrame(columns, pd.Index(ids, name=id))


def typical(column: pd.Series) -> Any:
    """The middle value or, if the column is not numeric, the commonest. None if it is empty."""
    if not len(known := column.dropna()):
        return None
    return known.sort_values().iloc[len(known) // 2] if known.dtype.kind in "iuf" else known.mode().iloc[0]


def fill_unneeded(table: pd.DataFrame, needed: Mapping[Hashable, np.ndarray], fitted: Habits | None) -> pd.DataFrame:
    """Fill a covariate where it cannot affect the likelihood, as after dropping out, so that the person stays in."""
    table = table.copy()
    for name, matters in needed.items():
        column = table[name]
        if (gaps := column.isna().to_numpy() & ~matters).any():
            filler = typical(column) if fitted is None else fitted.fillers[name]
            table[name] = column.astype(object if column.isna().all() else column.dtype).mask(gaps, filler)
    return table


def check_same_answers(columns: pd.DataFrame) -> None:
    """Refuse one item's columns if a wave lacks an answer that is common at the others, as when codes differ."""
    tallies = [column.value_counts() for _, column in columns.items()]
    if len({frozenset(tally.index[tally > 0].tolist()) for tally in tallies}) == 1:
        return
    counts = pd.DataFrame([dict(zip(tally.index.tolist(), tally, strict=True)) for tally in tallies]).T.fillna(0)
    for position, name in enumerate(columns):
        own, others = counts[position], counts.drop(columns=position).sum(axis=1)
        share = others / others.sum()
        lacking = counts.index[(own == 0) & (share >= 0.1) & (share * own.sum() >= 20)]
        if len(lacking) and (own > 0).sum() > 1:
            raise DataError(
                f"Column {name!r} has the levels {show(counts.index[own > 0])}, but the same item at other waves often "
                f"has {show(lacking)}. Under invariant measurement the waves need the same items in the same order and "
                "codes. Recode or reorder them, use measurement='free', or declare the levels."
            )
