"""The command that classifies rows with a saved fit."""

import warnings
from argparse import Namespace
from collections.abc import Hashable
from typing import Any

import pandas as pd

import lcmjax as lj
from lcmjax.cli import files
from lcmjax.data.columns import select
from lcmjax.data.read import stores_types
from lcmjax.data.waves import at_wave
from lcmjax.report.text import count


def score(args: Namespace) -> None:
    files.check_outputs(args)
    fit = _chosen(lj.load(args.saved), args)
    person = getattr(fit.model, "id", None)
    if person is not None and {*args.keep} - {person}:
        raise ValueError(f"With long data the scores have a row for each {person!r}, so no other column can be kept.")
    modelled = _modelled(fit) if person is None else fit.model._long_columns()
    copied = [name for name in (args.keep if person is None else [person]) if name not in modelled]
    data = files.read(args, modelled, None if stores_types(args.file) else copied)
    with warnings.catch_warnings(record=True) as doubts:
        warnings.simplefilter("always", lj.FitWarning)
        scores = _scores(fit, data)
    for message in dict.fromkeys(str(doubt.message) for doubt in doubts):
        files.show(f"Warning: {message}")
    kept = select(data, args.keep) if person is None else scores.index.to_frame(name=person)
    while scores.columns.isin(kept.columns).any():
        scores = scores.add_suffix("_")
    lj.export(pd.concat([kept.convert_dtypes(), scores], axis=1).reset_index(drop=True), args.csv)
    skipped = int(scores.isna().all(axis=1).sum())
    files.show(
        f"Wrote {count(len(scores), 'row')} to {args.csv}."
        + f" No class for {skipped:,} with no item answered or a covariate missing." * bool(skipped)
    )


def _chosen(saved: Any, args: Namespace) -> lj.Fit:
    if isinstance(saved, lj.Enumeration):
        table = saved.fits
        names = {str(name): name for name in table.get("model", ())}
        if args.model not in (names or [None]):
            raise ValueError(f"Give --model as one of {list(names)}." if names else "Leave out --model: there is one.")
        counts = (table[table["model"].map(str) == args.model] if names else table)["classes"].tolist()
        if args.classes not in counts:
            raise ValueError(f"{args.saved} is an enumeration. Give --classes as one of {counts}.")
        return saved[(names[args.model], args.classes) if names else args.classes]
    if not isinstance(saved, lj.Fit):
        raise ValueError(f"{args.saved} is a stepwise result, which classifies nobody. Use the fit of its first step.")
    if args.classes or args.model:
        raise ValueError(f"--classes and --model choose from an enumeration, but {args.saved} is one fit.")
    return saved


def _modelled(fit: lj.Fit) -> list[Hashable]:
    """The groups of a two-level model are identifiers, so a missing-value code means nothing among them."""
    roles = fit._estimate.sample.account.roles
    return [name for name in (*roles.items, *roles.covariates) if name != getattr(fit.model, "group", None)]


def _scores(fit: lj.Fit, data: pd.DataFrame) -> pd.DataFrame:
    """The most likely class, then the probabilities."""
    classes, chances = fit.predict(data), fit.predict_proba(data)
    if isinstance(classes, pd.Series):
        return pd.concat([classes, chances.add_prefix("prob_")], axis=1)
    classes.columns = [at_wave("latent_class", wave) for wave in classes.columns]
    chances.columns = [at_wave(f"prob_{label}", wave) for wave, label in chances.columns]
    return pd.concat([classes, chances], axis=1)
