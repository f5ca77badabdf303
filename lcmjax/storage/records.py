"""What a file holds of an estimate."""

from dataclasses import replace
from typing import Any, cast

import numpy as np

from lcmjax.data.codebook import Codebook
from lcmjax.engine.settings import Settings
from lcmjax.spec.estimate import Estimate
from lcmjax.spec.sample import NoRows, Sample
from lcmjax.spec.spec import Spec

_FIELDS = ("values", "loglik", "converged", "improper", "prior", "starts", "float32_suffices", "withheld")


def of_estimate(estimate: Estimate, settings: Settings) -> dict[str, Any]:
    assert estimate.spec.book is not None
    return {
        "codebook": estimate.spec.book.facts,
        "not_missing": list(estimate.spec.book.not_missing),
        "rows": _row_names(estimate.spec),
        "fixed": estimate.spec.table.fixed,
        **{name: getattr(estimate, name) for name in _FIELDS},
        "sample": estimate.sample.account,
        "summaries": estimate.kept,
        "settings": replace(
            settings, init={} if settings.starts == 0 else None, device=None, progress=None, checkpoint=None
        ),
    }


def codebook(record: dict[str, Any]) -> Codebook:
    return Codebook(None, record.get("not_missing", ()), record["codebook"])


def to_estimate(record: dict[str, Any], spec: Spec) -> Estimate:
    if record["rows"] != _row_names(spec) or record["values"].shape != spec.table.group.shape:
        raise ValueError("its estimates are not those of its model")
    if np.any(record["withheld"]):
        spec = replace(spec, table=replace(spec.table, fixed=record["fixed"], constrained=True))
    fields = {name: record[name] for name in _FIELDS}
    estimate = Estimate(spec, cast(Sample, NoRows(record["sample"])), device=None, **fields)
    estimate.kept.update(record["summaries"])
    return estimate


def _row_names(spec: Spec) -> list[str]:
    return [cell.name(0) for cell in spec.cells]
