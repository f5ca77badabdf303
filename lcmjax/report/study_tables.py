"""Journal-style tables of a simulation study."""

import pandas as pd

from lcmjax.report.text import Formatted, estimate, number

TITLES = {"bias": "Bias", "rmse": "RMSE", "se_ratio": "SE / SD", "coverage": "Coverage", "power": "Power"}


def _with_error(table: pd.DataFrame, name: str) -> list[str]:
    pairs = zip(table[name], table[f"{name}_mcse"], strict=True)
    return [number(value) + ("" if pd.isna(error) else f" ({number(error)})") for value, error in pairs]


def performance(table: pd.DataFrame) -> pd.DataFrame:
    keys = list(table.loc[:, :"parameter"])
    columns = {"Truth": table["truth"].map(estimate), "Mean": table["mean"].map(estimate)}
    columns |= {title: _with_error(table, name) for name, title in TITLES.items()}
    counts = {"Estimates": "n_estimates", "Intervals": "n_intervals", "Failed": "failed"}
    columns |= {title: table[name].map("{:,}".format) for title, name in counts.items()}
    return Formatted(columns).set_axis(pd.MultiIndex.from_frame(table[keys]))


def selection(table: pd.DataFrame) -> pd.DataFrame:
    """A column for each number of classes."""
    keys = list(table.loc[:, :"criterion"])
    cells = table.assign(cell=_with_error(table, "rate")).set_index([*keys, "classes"])["cell"]
    rows = table.drop_duplicates(keys).set_index(keys)
    wide = Formatted(cells.unstack()).reindex(rows.index).rename(columns="K = {}".format).rename_axis(columns=None)
    return wide.assign(Replicates=rows["n_replicates"].map("{:,}".format), Failed=rows["failed"].map("{:,}".format))
