"""The descriptive tables that open an analysis."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from lcmjax.data.columns import as_frame, column_names, file_labels, listed, measurements
from lcmjax.data.levels import declared_levels, encode_levels, occurring_levels
from lcmjax.data.survey import SurveyColumns
from lcmjax.families.categorical import Categorical, Levels
from lcmjax.report.text import Shown, Text, sections
from lcmjax.spec.sample import Roles, Selection

_FEW_VALUES = 7
_TABLES = ("counts", "missing", "proportions", "moments", "correlations")


@dataclass(frozen=True, repr=False)
class Description(Shown):
    """With waves, each table has a block of columns for each wave, and a row for each position among the items."""

    counts: pd.DataFrame
    """The people with any item, with all of them and with none."""
    missing: pd.DataFrame
    """For each item, how many of the people with any item answered it, and how many did not."""
    proportions: pd.DataFrame
    """Each level of each categorical item."""
    moments: pd.DataFrame
    correlations: pd.DataFrame
    """Of the continuous items, each over the people who have both."""
    _labels: Mapping[Hashable, str] = field(default_factory=dict)

    def summary(self) -> Text:
        """The tables that have something in them, with the items' labels."""
        tables = {name.capitalize(): self._labelled(name) for name in _TABLES if not getattr(self, name).empty}
        return sections(*(part for title, table in tables.items() for part in (title, table.round(3))))

    def _labelled(self, name: str) -> pd.DataFrame:
        """An item keeps its name beside its label, which another item may share."""
        table, labels = getattr(self, name), self._labels
        if name == "counts":
            return table
        titles = {item: f"{item}: {labels[item]}" for item in self.missing.index if labels.get(item)}
        if name != "proportions":
            return table.rename(index=titles)
        rows = [(titles.get(item, item), labels.get((item, level), level)) for item, level in table.index]
        return table.set_axis(pd.MultiIndex.from_tuples(rows, names=table.index.names))


def describe(
    data: pd.DataFrame,
    items: Iterable[Hashable] | Mapping[Hashable, Iterable[Hashable]],
    *,
    continuous: Iterable[Hashable] | None = None,
    levels: Levels = None,
    frequencies: Hashable = None,
    weights: Hashable = None,
    not_missing: Iterable[float] = (),
) -> Description:
    """Sample sizes, missingness, and the items' proportions or their moments and correlations.

    Parameters
    ----------
    items
        Column names, or ``{wave: names}``, in which items pair by position.
    continuous
        The items to give moments for. By default, the numeric ones with fractions or more than seven values, unless
        they have `levels`.
    levels
        As for `Categorical`: one list for all the categorical items, or ``{item: list}`` for some.
    frequencies, weights, not_missing
        As for `Mixture.fit`. Sampling weights change the proportions and moments, but not the counts.
    """
    waves = {w: column_names(own) for w, own in (items if isinstance(items, Mapping) else {None: items}).items()}
    chosen = None if continuous is None else listed(continuous)
    for name in chosen or ():
        if not any(name in own for own in waves.values()):
            raise ValueError(f"continuous names {name!r}, which is not one of the items.")
    data, design, genuine = as_frame(data), SurveyColumns(frequencies, weights), listed(not_missing)
    family = Categorical(list(dict.fromkeys(name for own in waves.values() for name in own)), levels)
    declared = {item: declared_levels(item, own) for item, own in zip(family.items, family.levels, strict=True) if own}
    parts = {
        wave: _describe(Selection.of(data, Roles(own), design), chosen, declared, genuine)
        for wave, own in waves.items()
    }
    if not isinstance(items, Mapping):
        return replace(parts[None], _labels=file_labels(data))
    # Rows are named after the first wave that has an item at that position.
    names = {position: name for own in reversed(waves.values()) for position, name in enumerate(own)}
    if len({*names.values()}) < len(names):
        raise ValueError("An item stands at different positions in different waves. List them in the same order.")

    def side_by_side(kind: str) -> pd.DataFrame:
        tables = {}
        for wave, own in waves.items():
            table, renamed = getattr(parts[wave], kind), {name: names[n] for n, name in enumerate(own)}
            tables[wave] = table if kind == "counts" else table.rename(index=renamed, level=0)
        joined = pd.concat(tables, axis=1, names=["wave", None], sort=False)
        return joined.fillna(0).astype(int) if kind == "counts" else joined

    return Description(**{kind: side_by_side(kind) for kind in _TABLES}, _labels=file_labels(data))


def _describe(
    selection: Selection, chosen: list[Hashable] | None, declared: Mapping[Hashable, pd.Index], not_missing: list[float]
) -> Description:
    if not len(selection.frame):
        selection.check_usable()
    frame, survey = selection.frame[list(selection.roles.items)], selection.survey
    seen, n = frame.notna().to_numpy(), int(survey.frequencies.sum())
    counts = {"any item": n, "all items": int(survey.frequencies @ seen.all(1)), **selection.left_out}
    answered = (survey.frequencies @ seen).astype(int)
    missing = {"n": answered, "missing": n - answered, "pct_missing": 100 * (1 - answered / n)}
    if chosen is None:
        chosen = [name for name in frame if name not in declared and _looks_continuous(frame[name])]
    scores = [name for name in frame if name in chosen]

    shares: dict[tuple, tuple] = {}
    for name in frame.columns.drop(scores):
        levels = declared[name] if name in declared else occurring_levels(frame[name])
        codes = encode_levels(frame[name], levels) + 1
        people, totals = (np.bincount(codes, own, len(levels) + 1)[1:] for own in (survey.frequencies, survey.totals))
        total = totals.sum() or np.nan
        shares |= {(name, level): (int(people[k]), totals[k] / total) for k, level in enumerate(levels.tolist())}
    index = pd.MultiIndex.from_tuples(shares, names=["item", "level"])
    y = np.array([measurements(frame[name], not_missing) for name in scores]).reshape(len(scores), len(frame))
    return Description(
        pd.DataFrame({"people": counts}),
        pd.DataFrame(missing, frame.columns.rename("item")),
        pd.DataFrame(list(shares.values()), index, ["n", "proportion"]),
        *_moments(y, survey.totals, pd.Index(scores, name="item")),
    )


def _looks_continuous(column: pd.Series) -> bool:
    if column.dtype.kind not in "iuf":
        return False
    values = column.dropna().unique()
    return len(values) > _FEW_VALUES or bool((values % 1 > 0).any())


def _moments(y: np.ndarray, weights: np.ndarray, items: pd.Index) -> tuple[pd.DataFrame, pd.DataFrame]:
    seen = ~np.isnan(y)
    size = seen * weights @ seen.T
    n = np.diag(size)
    mean = np.nansum(y * weights, 1) / n
    centred = np.nan_to_num(y - mean[:, None])
    with np.errstate(all="ignore"):
        second, third, fourth = (centred**power @ weights / n for power in (2, 3, 4))
        shift, square = centred * weights @ seen.T / size, centred**2 * weights @ seen.T / size
        spread = np.sqrt(square - shift**2)
        correlations = (centred * weights @ centred.T / size - shift * shift.T) / (spread * spread.T)
        moments = {"mean": mean, "sd": np.sqrt(second * n / (n - 1)), "min": np.nanmin(y, 1), "max": np.nanmax(y, 1)}
        moments |= {"skewness": third / second**1.5, "kurtosis": fourth / second**2 - 3}
    return pd.DataFrame(moments, items), pd.DataFrame(correlations, items, items.rename(None))
