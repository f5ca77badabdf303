"""What all components of continuous items share: a standard scale, and profiles of means."""

import abc
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float

from lcmjax.arrays import AnyArray
from lcmjax.components.base import Cell, Centres, Identifies, Measurement, Rows, StartValues, Values
from lcmjax.data.codebook import Codebook
from lcmjax.data.columns import first_offender, numbers
from lcmjax.data.limits import MAX_DEVIATIONS
from lcmjax.errors import DataError

FEW_ITEMS = 5
"""With more, a single row is too noisy to be the centre of a class, and a narrow class would hold only that row."""


class Continuous(Measurement):
    """Values stay in the user's units. Only the rows and the coefficients are standardised."""

    items: tuple[Hashable, ...]
    centre: Float[AnyArray, "item 1"]
    scale: Float[AnyArray, "item 1"]

    @property
    def identifies(self) -> Identifies:
        return "classes"

    @abc.abstractmethod
    def expected(
        self, values: Values, rows: Rows, cls: int
    ) -> tuple[Float[np.ndarray, "item #row"], Float[np.ndarray, "item item"]]:
        """The standardised mean of each row in one class, and the covariance matrix around it."""

    @staticmethod
    def measure(items: tuple[Hashable, ...], book: Codebook) -> dict[str, Any]:
        """The fields above."""
        centre, scale = np.array([book.centre_and_scale(item) for item in items]).T
        return {"items": items, "centre": centre[:, None], "scale": scale[:, None]}

    def encode(self, data: pd.DataFrame) -> Rows:
        rows = (np.stack([numbers(data[item]) for item in self.items]) - self.centre) / self.scale
        for item, row in zip(self.items, rows, strict=True):
            if (far := np.abs(row) > MAX_DEVIATIONS).any():
                raise DataError(
                    f"Column {item!r} should be on the scale of the fit, but {first_offender(data[item], far)}. "
                    "Correct it, or replace it with NaN if it is missing."
                )
        return rows

    def log_constant(self, y: Float[np.ndarray, "item row"]) -> Float[np.ndarray, "1 row"]:
        """The part of the log-density that is the same in every class."""
        return -(np.log(self.scale.T) + 0.5 * np.log(2 * np.pi)) @ ~np.isnan(y)

    def centres(self, picked: Float[np.ndarray, "start column cls"], rows: Rows) -> Centres:
        items = len(self.items)
        if items > FEW_ITEMS:
            picked[:, -items:] = _k_means(np.nan_to_num(picked[:, -items:]), np.nan_to_num(rows[-items:]))
        else:
            picked[:, -items:] *= 0.8
        return picked

    def start_means(self, noise: StartValues, centres: Centres) -> Float[np.ndarray, "start item cls"]:
        """Standardised class means. `noise` has a row for each item, and the centres end with the items."""
        if centres is None:
            return 2.4 * (noise - 0.5)
        return np.nan_to_num(centres[:, -len(self.items) :]) + 0.1 * (noise - 0.5)

    def start_widths(self, noise: StartValues, centres: Centres) -> Float[np.ndarray, "start 1 cls"]:
        """Each class's variance as a share of the total. Some begin narrow, so that a tight class can be found."""
        if centres is None:
            return 0.5 + 0.5 * noise
        return np.minimum(0.1 * 100**noise, 1) ** min(1, (FEW_ITEMS / len(self.items)) ** 2)

    def profile_cells(self) -> list[Cell]:
        return [Cell("mean", str(item), item) for item in self.items]

    def profile_scale(self) -> Float[np.ndarray, " profile"]:
        return self.scale[:, 0]


def _k_means(
    centres: Float[np.ndarray, "start item cls"], y: Float[np.ndarray, "item row"]
) -> Float[np.ndarray, "start item cls"]:
    """A few of Lloyd's steps for each start. A centre that is nearest to no row stays where it is."""
    y = y.astype(np.float32)
    for own in centres:
        for _ in range(8):
            closeness = own.T.astype(np.float32) @ y - 0.5 * np.square(own, dtype=np.float32).sum(0)[:, None]
            members = (closeness == closeness.max(0)).astype(np.float32)
            own[:] = (y @ members.T + 0.01 * own) / (members.sum(1) + 0.01)
    return centres
