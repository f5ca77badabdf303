"""Journal-style tables, whose cells are strings."""

from collections.abc import Callable, Hashable, Iterable
from functools import partial

import pandas as pd

from lcmjax.report.text import Formatted, degrees, estimate, number, p_value


def class_title(label: Hashable) -> str:
    return label if isinstance(label, str) else f"Class {label}"


def headline_rows(profiles: pd.DataFrame) -> pd.DataFrame:
    """The profiles with a `label` for each row, and without the first level of binary items, which is implied."""
    levels = profiles.groupby("variable", sort=False)["level"]
    is_first = (levels.transform("nunique") == 2) & (profiles["level"] == levels.transform("first"))
    is_yes_or_no = (levels.transform("nunique") == 2) & (levels.transform("first") == 0) & (profiles["level"] == 1)
    is_plain = profiles["level"].isna() | (is_yes_or_no & profiles.get("is_labelled", False))
    labels = [
        str(variable) if plain else f"{variable} = {level}" if kind == "prob" else f"{variable} ({level})"
        for kind, variable, level, plain in zip(
            *(profiles[n] for n in ("kind", "variable", "level")), is_plain, strict=True
        )
    ]
    return profiles.assign(label=labels)[~(is_first & (profiles["kind"] == "prob"))]


def with_errors(table: pd.DataFrame, bounded: Iterable[bool]) -> list[str]:
    """Cells such as "0.893 (0.012)", with the reason in place of a standard error that is missing."""
    cells = []
    for value, se, note, plain in zip(table["estimate"], table["se"], table["note"], bounded, strict=True):
        style = number if plain or note == "boundary" else estimate
        cells.append(f"{style(value)} ({note or style(se)})")
    return cells


def profile_table(profiles: pd.DataFrame, shares: pd.DataFrame) -> pd.DataFrame:
    """A column for each class: its share, then its item probabilities and means, with standard errors."""
    rows = headline_rows(profiles)
    for key in ("wave", "group"):
        if key in rows:
            rows["label"] += ["" if place is None else f" ({place})" for place in rows[key]]
    rows["cell"], line = with_errors(rows, rows["kind"] == "prob"), (rows["latent_class"] == shares.index[0]).cumsum()
    body = rows.assign(line=line).pivot(index="line", columns="latent_class", values="cell")[shares.index].fillna("")
    labels = pd.Index(["Share", *rows["label"][~line.duplicated()]], name="item")
    cells = [with_errors(shares, [True] * len(shares)), *body.to_numpy()]
    return Formatted(cells, labels, list(map(class_title, shares.index)))


def with_p_values(table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(**{name: table[name].map(p_value) for name in ("p", "p_adjusted") if name in table})


def place_title(key: str, value: Hashable) -> str:
    return value if isinstance(value, str) else f"{key.capitalize()} {value}"


def crossed(chances: pd.DataFrame, across: str) -> pd.DataFrame:
    """Probabilities with their standard errors, with a column for each class and a row for whatever else varies."""
    keys = [name for name in chances.loc[:, :"estimate"].columns[:-1] if name != across]
    titles = {"origin": class_title, "group_class": "Group class {}".format}
    lines: dict[tuple, dict[str, str]] = {}
    for (_, row), cell in zip(
        chances.astype(object).iterrows(), with_errors(chances, [True] * len(chances)), strict=True
    ):
        line = tuple(titles.get(key, partial(place_title, key))(row[key]) for key in keys) or ("Share",)
        lines.setdefault(line, {})[class_title(row[across])] = cell
    index = pd.MultiIndex.from_tuples(lines, names=keys or ["item"])
    return Formatted(list(lines.values()), index if len(keys) > 1 else index.get_level_values(0)).fillna("")


def interval(table: pd.DataFrame, style: Callable[[float], str] = estimate) -> list[str]:
    ends = zip(table["ci_low"], table["ci_high"], strict=True)
    return ["" if pd.isna(low) else f"[{style(low)}, {style(high)}]" for low, high in ends]


def parameter_table(parameters: pd.DataFrame, ratios: pd.DataFrame | None = None) -> pd.DataFrame:
    """With `ratios`, the interval is that of the odds ratio."""
    values = parameters["estimate"].mask(parameters["note"] == "boundary", parameters["estimate"].round(3))
    table = Formatted({"Estimate": values.map(estimate), "SE": parameters["se"].map(estimate)})
    table["z"], table["p"] = parameters["z"].map(lambda z: number(z, 2)), parameters["p"].map(p_value)
    if ratios is not None:
        table["OR"] = ratios["estimate"].map(estimate)
    table["95% CI"] = interval(parameters if ratios is None else ratios)
    return table.assign(Note=parameters["note"]) if parameters["note"].any() else table


def contrast_table(pairs: pd.DataFrame) -> pd.DataFrame:
    table = parameter_table(pairs.assign(note=""))
    if "p_adjusted" in pairs:
        table["Adjusted p"] = pairs["p_adjusted"].map(p_value)
    return table.set_axis(pd.Index(pairs["label"], name="contrast"))


def covariate_table(parameters: pd.DataFrame, ratios: pd.DataFrame, reference: Hashable) -> pd.DataFrame:
    """Logit slopes, with what each is an effect on. `reference` is the class that the others are compared with."""

    def target(row: pd.Series) -> str:
        if row["variable"] == "group_class":
            return f"Group class {row['latent_class']} vs 1"
        if row["variable"] == "class":
            return f"{class_title(row['latent_class'])} vs {class_title(reference)}"
        response = row.name.removeprefix("slope[").partition(f"~{row['term']}]")[0]
        return response + ("" if row["latent_class"] is None else f" in {class_title(row['latent_class'])}")

    about = {"Effect on": [target(row) for _, row in parameters.iterrows()]}
    for key, title in (("origin", "From"), ("group", "Group"), ("wave", "Wave")):
        if key in parameters and parameters[key].notna().any():
            about = {title: ["" if place is None else str(place) for place in parameters[key]]} | about
    table = Formatted(about, parameters.index).join(parameter_table(parameters, ratios))
    return table.set_axis(pd.Index(parameters["term"].map(str), name="covariate"))


def classification_table(classes: pd.DataFrame) -> pd.DataFrame:
    index = classes.rename(index=class_title, level=-1).rename_axis(index={"latent_class": "class"}).index
    columns = {
        "Share": classes["proportion"].map(number).tolist(),
        "95% CI": interval(classes, number),
        "Modal n": [number(n, 0) for n in classes["modal_n"]],
        "Modal share": classes["modal_share"].map(number).tolist(),
        "AvePP": classes["AvePP"].map(number).tolist(),
        "OCC": [number(odds, 1) for odds in classes["OCC"]],
    }
    return Formatted(columns, index)


def _bayes_factor(value: float) -> str:
    return ">100" if value > 100 else "<0.01" if value < 0.01 else number(value, 2)


def enumeration_table(fits: pd.DataFrame, lowest: pd.DataFrame) -> pd.DataFrame:
    """The table that picks the model. `lowest` says which values of each criterion to mark."""
    table = Formatted(
        {
            "Classes": fits["classes"].map(str),
            "Par": fits["n_params"].map(lambda value: number(value, 0)),
            "LL": fits["loglik"].map(lambda value: number(value, 2)),
            "% Conv": fits["pct_converged"].map(lambda value: number(value, 0)),
            "% Repl": fits["pct_replicated"].map(lambda value: number(value, 0)),
        }
    )
    if "model" in fits:
        table.insert(
            0,
            "Group classes" if "group_classes" in fits and fits["model"].dtype == int else "Model",
            fits["model"].map(str).mask(fits["model"].duplicated(), ""),
        )
    if "G2" in fits:
        table["G2"], table["df"] = fits["G2"].map(lambda value: number(value, 2)), fits["df"].map(degrees)
    for name, marks in lowest.items():
        table[name] = [number(value, 2) + " *"[mark] for value, mark in zip(fits[name], marks, strict=True)]
    table["BF"] = fits["BF"].map(_bayes_factor)
    table["cmPk"] = fits["cmPk"].map(lambda value: number(value, 2))
    for name in ("VLMR", "BLRT"):
        if (column := f"{name.lower()}_p") in fits:
            table[name] = fits[column].map(p_value)
    table["Entropy"] = fits["entropy"].map(number)
    table["Smallest"] = [
        "" if pd.isna(n) else f"{n:,.0f} ({share:.1f}%)"
        for n, share in zip(fits["smallest_n"], fits["smallest_pct"], strict=True)
    ]
    if fits["flag"].any():
        table["Flag"] = fits["flag"]
    return table


def invariance_table(fits: pd.DataFrame) -> pd.DataFrame:
    numbers = {"Par": ("n_params", 0), "LL": ("loglik", 2), "AIC": ("AIC", 2), "BIC": ("BIC", 2), "aBIC": ("aBIC", 2)}
    numbers |= {"df": ("df", 0), "Scaled": ("statistic", 2), "Plain": ("plain_statistic", 2)}
    table = Formatted({title: fits[name].apply(number, decimals=places) for title, (name, places) in numbers.items()})
    table.insert(len(numbers) - 1, "Scaled p", fits["p"].map(p_value))
    table["Plain p"] = fits["plain_p"].map(p_value)
    return table.rename(index=rung_title)


def rung_title(rung: str) -> str:
    return "Free" if rung == "free" else f"Equal {rung}"
