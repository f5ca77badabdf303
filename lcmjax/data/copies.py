"""Finds an item that was entered twice, perhaps in other codes or units."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import chain

import numpy as np
import pandas as pd

from lcmjax.data.columns import numbers
from lcmjax.errors import warn

type Signature = Callable[[pd.Series], np.ndarray]
"""What a column has in common with its copies. A constant's has nothing above 0."""


def in_any_codes(column: pd.Series) -> np.ndarray:
    return pd.factorize(column.to_numpy())[0].astype(np.int16)


def in_any_units(column: pd.Series) -> np.ndarray:
    values = numbers(column)
    seen = values[~np.isnan(values)]
    if not len(seen) or not (extent := np.ptp(seen)):
        return -1.0 * np.isnan(values)
    first, other = seen[0], np.argmax(seen != seen[0])
    scaled = (values - first) / np.copysign(extent, seen[other] - first)
    return np.nan_to_num(scaled.round(6) + 0.0, nan=-2)  # The sum turns -0 into 0.


def warn_of_copies(data: pd.DataFrame, items: Sequence[Hashable], signature: Signature) -> None:
    suspects = [list(items)] * (len(items) > 1)
    for rows in (slice(256), slice(None)):  # The first rows tell almost all items apart.
        alike = defaultdict(list)
        for item in chain(*suspects):
            own = signature(data[item].iloc[rows])
            if rows.stop or (own > 0).any():
                alike[own.tobytes()].append(item)
        suspects = [names for names in alike.values() if len(names) > 1]
    for first, second, *_ in suspects[:1]:
        warn(
            f"Columns {first!r} and {second!r} hold the same answers, apart from any codes or units. The model takes "
            "them for separate evidence, so its classes will tend to copy them. Drop one from the items."
        )
