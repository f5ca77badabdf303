"""Journal-style tables of outcomes by class."""

import pandas as pd

from lcmjax.report.tables import class_title, interval, place_title, with_errors
from lcmjax.report.text import Formatted, estimate, number, p_value


def _outcomes(table: pd.DataFrame) -> pd.Index:
    waves = table["wave"] if "wave" in table else [None] * len(table)
    labels = [
        str(variable)
        + ("" if level is None else f" = {level}")
        + ("" if wave is None else f" ({place_title('wave', wave)})")
        for variable, level, wave in zip(table["variable"], table["level"], waves, strict=True)
    ]
    return pd.Index(labels, name="outcome")


def means(table: pd.DataFrame) -> pd.DataFrame:
    """A column for each class, with standard errors."""
    lines: dict[str, dict[str, str]] = {}
    cells = with_errors(table, table["level"].notna())
    for label, latent_class, cell in zip(_outcomes(table), table["latent_class"], cells, strict=True):
        lines.setdefault(label, {})[class_title(latent_class)] = cell
    return Formatted(list(lines.values()), pd.Index(list(lines), name="outcome")).fillna("")


def _tests(table: pd.DataFrame, what: list[str]) -> pd.DataFrame:
    columns = {"Test": what, "Estimate": table["estimate"].map(estimate), "SE": table["se"].map(estimate)}
    columns |= {"95% CI": interval(table), "Statistic": table["statistic"].map(lambda value: number(value, 2))}
    columns["p"] = table["p"].map(p_value)
    if "p_adjusted" in table:
        columns["Adjusted p"] = table["p_adjusted"].map(p_value)
    return Formatted(columns | ({"Note": table["note"]} if table["note"].any() else {}))


def _pair(row: pd.Series) -> str:
    return f"{class_title(row['latent_class'])} - {class_title(row['reference_class'])}"


def contrasts(table: pd.DataFrame) -> pd.DataFrame:
    return _tests(table, [_pair(row) for _, row in table.iterrows()]).set_axis(_outcomes(table))


def moderation(table: pd.DataFrame) -> pd.DataFrame:
    def title(row: pd.Series) -> str:
        if row["test"] == "omnibus":
            return "All equal" + ("" if pd.isna(row["df"]) else f", chi-square({row['df']:.0f})")
        if row["test"] == "difference":
            return _pair(row)
        return "Shared" if row["test"] == "shared" else class_title(row["latent_class"])

    names = table["title"].mask(table["parameter"].duplicated(), "")
    return _tests(table, [title(row) for _, row in table.iterrows()]).set_axis(pd.Index(names, name="parameter"))
