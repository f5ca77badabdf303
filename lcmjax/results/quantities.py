"""Functions of a fit's parameters, with their standard errors and tests."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from lcmjax.components.base import Values
from lcmjax.inference.analysis import Analysis
from lcmjax.inference.uncertainty import Jacobian, Kind, Linearized, intervals
from lcmjax.inference.wald import WaldTest, chi_square_p, quadratic_form, with_adjusted
from lcmjax.results.labels import Labels
from lcmjax.spec.names import entries, matching
from lcmjax_kernels import sparse_if_faster

Function = Callable[[Mapping[str, float]], float]
_NEAR = 1e-5


class Doubts(NamedTuple):
    """What is wrong with each quantity."""

    note: Any = ""
    diverges: Any = False
    undetermined: Any = False


class Quantities:
    def __init__(self, analysis: Analysis, labels: Labels, kind: Kind, df: float = np.inf) -> None:
        self._spec, self._analysis, self._df = analysis.estimate.spec, analysis, df
        self._uncertainty, self._view = analysis.uncertainty, labels.viewer(self._spec)
        self._covariance = self._uncertainty.covariance(kind)
        # The reference class is named too, so that "equal in all classes" includes its zeros.
        self.entries = entries(self._spec.cells, self._spec.classes, reference=-1)
        self.names = [entry.name for entry in self.entries]

    def linearize(self, function: Callable[[Values], np.ndarray], cells: slice = slice(None)) -> Linearized:
        """`function` takes the values as they are reported, and reads only `cells`."""
        return self._analysis.linearize(lambda values: function(self._view(values)), cells)

    def table(self, quantities: Linearized, domain: Any, ci_level: float) -> pd.DataFrame:
        """Estimates, standard errors, tests and intervals. `note` says why a row has none."""
        return pd.DataFrame(self.columns(quantities, domain, ci_level))

    def columns(self, quantities: Linearized, domain: Any, ci_level: float) -> dict[str, np.ndarray]:
        estimate, jacobian, given = quantities
        se = np.sqrt(((sparse_if_faster(jacobian) @ self._covariance) * jacobian).sum(1).clip(0))
        doubts = Doubts(given, self._uncertainty.diverges(jacobian), self._uncertainty.undetermined(jacobian))
        return self.report(estimate, se, ~jacobian.any(1), domain, ci_level, self._df, doubts)

    @classmethod
    def report(
        cls,
        estimate: np.ndarray,
        se: np.ndarray,
        constant: Any,
        domain: Any,
        ci_level: float,
        df: float,
        doubts: Doubts,
    ) -> dict[str, np.ndarray]:
        """The columns, given the standard errors and which quantities no free parameter moves."""
        domain, given, diverges, undetermined = (np.broadcast_to(own, estimate.shape) for own in (domain, *doubts))
        is_probability = np.isin(domain, ("probability", "share"))
        edge = np.where(is_probability, np.minimum(estimate, 1 - estimate), estimate)
        held = (domain != "real") & (edge < _NEAR) & (constant | diverges | (is_probability & (se < 1e-3 * _NEAR)))
        note = np.select(
            [
                given == "inadmissible",
                constant & (np.abs(edge) < 1e-25),
                held | (given == "boundary"),
                constant,
                diverges,
                undetermined,
            ],
            ["inadmissible", "fixed", "boundary", "fixed", "diverges", "not identified"],
            "",
        )
        estimate = np.where(np.isin(note, ("diverges", "inadmissible")) & ~is_probability, np.nan, estimate)
        return intervals(estimate, np.where(note == "", se, np.nan), domain, ci_level, df) | {"note": note}

    @cached_property
    def parameters(self) -> Linearized:
        rows, columns = np.array([entry[1:] for entry in self.entries]).T
        return self.linearize(lambda values: values[rows, columns])

    def parameter_table(self, ci_level: float = 0.95) -> pd.DataFrame:
        return pd.DataFrame(self.parameter_columns(ci_level), pd.Index(self.names, name="name"))

    def parameter_columns(self, ci_level: float) -> dict[str, np.ndarray]:
        domains = np.array([self._spec.cells[entry.row].domain for entry in self.entries])
        return self.columns(self.parameters, domains, ci_level)

    def covariance(self, jacobian: Jacobian) -> Float[np.ndarray, "quantity quantity"]:
        return jacobian @ self._covariance @ jacobian.T

    @cached_property
    def _known(self) -> pd.DataFrame:
        return self.parameter_table()

    def derive(self, functions: Iterable[Function]) -> Linearized:
        """By central differences, so that a function may use any library."""
        estimates, jacobians, notes = zip(*map(self._derive_one, functions), strict=True)
        return Linearized(np.array(estimates), np.array(jacobians), np.array(notes))

    def _derive_one(self, function: Function) -> tuple[float, Float[np.ndarray, " free"], str]:
        point = _Point(dict(zip(self.names, self.parameters.estimate.tolist(), strict=True)))
        if np.ndim(function(point)):
            raise TypeError("Each function must give one number. For several constraints, give several functions.")
        value, gradient, shift = float(function(point)), np.zeros(len(self.names)), 0.0
        if not np.isfinite(value):
            raise ValueError(f"The function gives {value} at the estimates, so it has no standard error.")
        for name in list(point.read):
            at, (se, note) = point[name], self._known.loc[name, ["se", "note"]]
            if note == "inadmissible":
                return np.nan, self._through(0 * gradient), note
            if note == "boundary":
                shift += abs(float(function(point.but(name, at + np.sign(0.5 - at) * 1e-8))) - value)
            elif note != "fixed":
                step = max(1e-4 * np.fmin(se, abs(at) or 1), 1e-12 * abs(at))
                above, below = (float(function(point.but(name, at + sign * step))) for sign in (1, -1))
                gradient[self.names.index(name)] = (above - below) / ((at + step) - (at - step))
        return value, self._through(gradient), "boundary" if shift > 1e-4 * (1 + abs(value)) else ""

    def _through(self, gradient: Float[np.ndarray, " name"]) -> Float[np.ndarray, " free"]:
        """The chain rule. What cancels to rounding error, as in a sum of shares, is exactly constant."""
        used = np.flatnonzero(gradient)
        row, size = (
            gradient[used] @ self.parameters.jacobian[used],
            abs(gradient[used]) @ abs(self.parameters.jacobian[used]),
        )
        return row * (np.linalg.norm(row) > 1e-8 * np.linalg.norm(size))

    def wald(
        self,
        functions: Iterable[Function | Mapping[str, float]],
        equal: Iterable[Iterable[str]],
        fixed: Iterable[tuple[str, float]],
        adjust: str | None,
    ) -> WaldTest:
        parts: list[tuple[str, Any, Any, Linearized, bool]] = []
        for patterns in equal:
            found = list(dict.fromkeys(self.names[n] for pattern in patterns for n in matching(pattern, self.names)))
            if len(found) < 2:
                raise ValueError(f"equal has {found[0]!r} on its own. List names that are equal as [['a', 'b']].")
            parts += [(f"{a} - {b}", a, b, self._sum({a: 1, b: -1}), a == found[0]) for a, b in combinations(found, 2)]
        for pattern, value in fixed:
            found = [self.names[n] for n in matching(pattern, self.names)]
            parts += [(f"{a} - {value:g}" if value else a, a, None, self._sum({a: 1}, value), True) for a in found]
        for number, given in enumerate(functions, 1):
            gap = self._sum(given) if isinstance(given, Mapping) else self.derive([given])
            parts.append((f"constraint {number}", None, None, gap, True))
        if not parts:
            raise ValueError("There is nothing to test. Give equal=, fixed= or a function of the parameters.")
        labels, first, second, pieces, joint = zip(*parts, strict=True)
        gaps = Linearized(*(np.concatenate(column) for column in zip(*pieces, strict=True)))
        table = self.table(gaps, "real", 0.95).set_axis(pd.Index(labels, name="contrast"))
        holds = ((table["note"] == "fixed") & (table["estimate"].abs() < 1e-9)).to_numpy()
        if holds.all():
            raise ValueError("The model already imposes these constraints, so there is nothing to test.")
        for label, note in table["note"][~holds & (table["note"] != "")].items():
            raise ValueError(
                f"{label} has no standard error ({note}), so a Wald test of it is not valid. Leave it out, or compare "
                "this fit with a constrained one."
            )
        tested = np.array(joint) & ~holds
        statistic, df = quadratic_form(gaps.estimate[tested], self.covariance(gaps.jacobian[tested]))
        pairs = table.drop(columns="note").assign(first=first, second=second)[~holds]
        return WaldTest(statistic, df, chi_square_p(statistic, df), with_adjusted(pairs, adjust))

    def _sum(self, weights: Mapping[str, float], less: float = 0) -> Linearized:
        row = np.zeros(len(self.names))
        for pattern, weight in weights.items():
            row[matching(pattern, self.names)] += weight
        used, estimate = np.flatnonzero(row), self.parameters.estimate
        note = max({"boundary", "inadmissible"} & {*self._known["note"].to_numpy()[used]}, default="")
        return Linearized(row[None, used] @ estimate[used] - less, self._through(row)[None], np.array([note]))


class _Point(Mapping[str, float]):
    """Parameters by name, which remembers those that were read."""

    def __init__(self, values: dict[str, float]) -> None:
        self._values, self.read = values, dict[str, None]()

    def __getitem__(self, name: str) -> float:
        if name not in self._values:
            found = matching(name, list(self._values))
            raise KeyError(f"{name!r} stands for {len(found)} parameters. Name one, such as {list(self)[found[0]]!r}.")
        self.read[name] = None
        return self._values[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def but(self, name: str, value: float) -> "_Point":
        return _Point({**self._values, name: value})
