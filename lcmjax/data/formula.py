"""Formulas to design matrices, through formulaic."""

import ast
import re
import threading
import warnings
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float
lazy from formulaic import Formula, ModelSpec, errors
lazy from formulaic.parser.types import Factor, Term

from lcmjax.data import levels, limits
from lcmjax.data.columns import column_names, first_offender, measurements, numbers, show
from lcmjax.errors import DataError

_FILTERS = threading.Lock()
"""Warning filters are shared by all threads."""


def _parse(text: str) -> Any:
    if odd := re.search(r"`(1|\.)`|``", text):
        raise ValueError(f"A formula cannot name the column {odd[0]}. Rename it, or give the predictors as a list.")
    try:
        return Formula(text)
    except (errors.FormulaicError, SyntaxError) as error:
        reason = str(error).splitlines()[0]
        raise ValueError(
            f"Cannot read the formula {text!r}: {reason} Put unusual column names in `backticks`."
        ) from error


class _Listed(str):
    """The name in a term of a column that was given in a list, and so may be any value."""

    column: Hashable

    @classmethod
    def of(cls, column: Hashable) -> Self:
        # formulaic needs text, and takes "1" for the intercept.
        name = cls(column if isinstance(column, str) and column not in ("", "1") else f"column {column!r}")
        name.column = column
        return name


def factors_of(term: Any) -> list[tuple[Any, str]]:
    """Each is a column and "lookup", or an expression and "python"."""
    return [(getattr(factor.expr, "column", factor.expr), factor.eval_method.value) for factor in term.factors]


def build_term(factors: Iterable[tuple[Any, str]]) -> Any:
    return Term([Factor(_Listed.of(what) if how == "lookup" else what, eval_method=how) for what, how in factors])


def _columns_in(factor: Any) -> list[Any]:
    """The columns that a factor reads. formulaic's own list cuts names at a dot and drops those like `scale`."""
    if factor.eval_method.value != "python":
        return [getattr(factor.expr, "column", factor.expr)] if factor.eval_method.value == "lookup" else []
    quoted = re.findall(r"`([^`]*)`", factor.expr)
    nodes = list(ast.walk(ast.parse(re.sub(r"`[^`]*`", "(0)", factor.expr))))
    functions = [node.func for node in nodes if isinstance(node, ast.Call)]
    functions += [node.value for node in nodes if isinstance(node, ast.Attribute)]
    return quoted + [node.id for node in nodes if isinstance(node, ast.Name) and node not in functions]


@dataclass(frozen=True)
class Terms:
    """The right-hand side of a formula. It always has an intercept."""

    terms: tuple[Any, ...] = ()

    @classmethod
    def parse(cls, formula: str | Iterable[str]) -> Self:
        """From a right-hand side, or from a list of columns."""
        if not isinstance(formula, str):
            return cls(tuple(build_term([(name, "lookup")]) for name in column_names(formula, "covariates")))
        parsed = _parse(formula)
        if hasattr(parsed, "lhs"):
            raise ValueError(f"Give only the predictors, as in 'age + C(race)', not {formula!r}.")
        return cls._checked(parsed, formula)

    @classmethod
    def parse_equation(cls, formula: str) -> tuple[tuple[str, ...], Self]:
        """The responses and the terms of "y1 + y2 ~ x + z"."""
        parsed = _parse(formula) if isinstance(formula, str) else None
        factors = [factor for term in getattr(parsed, "lhs", ()) for factor in term.factors]
        if parsed is None or not factors or any(factor.eval_method.value != "lookup" for factor in factors):
            raise ValueError(f"The formula needs plain names on its left, as in 'y1 + y2 ~ x', not {formula!r}.")
        return tuple(factor.expr for factor in factors), cls._checked(parsed.rhs, formula)

    @classmethod
    def _checked(cls, parsed: Any, formula: str) -> Self:
        if "1" not in map(str, parsed):
            raise ValueError(
                f"The formula {formula!r} must keep its intercept. Use constrain to fix an intercept at 0."
            )
        return cls(tuple(term for term in parsed if str(term) != "1"))

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(name for term in self.terms for f in term.factors for name in _columns_in(f)))

    def find(self, names: Iterable[str], argument: str) -> list[Any]:
        """The terms with the given names. A column's name also stands for a function of that column alone."""
        found = []
        for name in [names] if isinstance(names, str) else names:
            exact = [term for term in self.terms if re.sub("[ `]", "", str(term)) == re.sub("[ `]", "", str(name))]
            matches = exact or [term for term in self.terms if Terms((term,)).columns == (name,)]
            if not matches:
                raise ValueError(f"{argument} names {name!r}, but the formula's terms are: {self}.")
            found += matches
        return found

    def __str__(self) -> str:
        return " + ".join(map(str, self.terms)) or "1"


@dataclass(frozen=True)
class Design:
    """Terms, with the levels and centres that they took from the rows of a fit."""

    terms: Terms
    names: tuple[str, ...] = ()
    """The columns of the matrix, without the intercept."""
    term_of: tuple[Any, ...] = ()
    categories: tuple[pd.Index | None, ...] = ()
    discrete: tuple[str, ...] = ()
    """The columns that enter as categories."""
    transforms: dict[str, Any] = field(default_factory=dict)
    """The centres, knots and the like of each function."""
    factor_levels: dict[str, list[Any]] = field(default_factory=dict)

    @classmethod
    def learn(cls, terms: Terms, data: pd.DataFrame, not_missing: Sequence[float]) -> Self:
        categories = tuple(_categories(data[name], not_missing) for name in terms.columns)
        _check_categories(terms, data)
        found = cls(terms, categories=categories)._evaluate(data).model_spec
        term_of = {position: term for term, positions in found.term_indices.items() for position in positions}
        return cls(
            terms,
            names=found.column_names[1:],
            term_of=tuple(term_of[n] for n in range(1, len(found.column_names))),
            categories=categories,
            discrete=tuple(name for factor in found.factor_contrasts for name in _columns_in(factor)),
            transforms=found.transform_state,
            factor_levels={expr: own["categories"] for expr, (_, own) in found.encoder_state.items() if own},
        )

    def _evaluate(self, data: pd.DataFrame) -> Any:
        model_spec = ModelSpec(
            Formula([*_parse("1"), *self.terms.terms]),
            output="numpy",
            na_action="ignore",
            transform_state=dict(self.transforms),
            encoder_state={e: (Factor.Kind.CATEGORICAL, {"categories": own}) for e, own in self.factor_levels.items()},
        )
        with _FILTERS, warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", errors.DataMismatchWarning)
            try:
                return model_spec.get_model_matrix(_plain(data, self.terms, self.categories), context={})
            except (errors.FormulaicError, errors.DataMismatchWarning) as error:
                reason = str(error).split(". They")[0]
                raise DataError(f"Cannot compute the terms {self.terms} from these data: {reason}") from error

    def matrix(self, data: pd.DataFrame) -> Float[np.ndarray, "term row"]:
        if not self.names or not len(data):
            return np.empty((len(self.names), len(data)))
        matrix = np.asarray(self._evaluate(data), float).T[1:]
        for name, values in zip(self.names, matrix, strict=True):
            if not np.isfinite(values).all():
                where = first_offender(pd.Series(values, data.index), ~np.isfinite(values))
                raise DataError(
                    f"The term {name} is not finite everywhere: {where}. Change the term, or drop such rows."
                )
        return matrix


def _categories(column: pd.Series, not_missing: Sequence[float]) -> pd.Index | None:
    if column.nunique() < 2:
        raise DataError(
            f"Column {column.name!r} has one value in all the rows that are used. Drop it from the formula."
        )
    numeric = ("integer", "floating", "mixed-integer-float", "boolean")
    if column.dtype.kind in "biufmM" or pd.api.types.infer_dtype(column) in numeric:
        measurements(column, not_missing)
        return None
    return levels.predictor_levels(column)


def _check_categories(terms: Terms, data: pd.DataFrame) -> None:
    """C() of a measurement would make a column for nearly every row."""
    for factor in (factor for term in terms.terms for factor in term.factors):
        if re.match(r"C\((\w+|`[^`]*`)[,)]", factor.expr) and factor.eval_method.value == "python":
            name = _columns_in(factor)[0]
            if (count := data[name].nunique()) > min(limits.PREDICTOR_LEVELS, max(50, len(data) // 2)):
                raise DataError(
                    f"Column {name!r} has {count:,} different values, too many for {factor}. Leave out C()."
                )


def _plain(data: pd.DataFrame, terms: Terms, categories: Sequence[pd.Index | None]) -> pd.DataFrame:
    """The columns as floats, integers or categoricals, which are the types that formulaic reads reliably."""

    def plain(name: str, known: pd.Index | None) -> Any:
        if known is not None:
            return pd.Categorical.from_codes(levels.encode_levels(data[name], known), known)
        values = numbers(data[name])
        return values if (values % 1).any() or np.abs(values).max() > 1e4 else values.astype(int)

    pairs = zip(terms.columns, categories, strict=True)
    return pd.DataFrame({str(_Listed.of(name)): plain(name, known) for name, known in pairs})


def check_independent(matrix: Float[np.ndarray, "term row"], names: Sequence[Hashable], what: str = "term") -> None:
    """Refuse a row of the matrix that is constant or a linear combination of earlier ones, and name them."""
    length = np.linalg.norm(matrix - matrix.mean(1, keepdims=True), axis=1)
    for name, spread, size in zip(names, length, np.linalg.norm(matrix, axis=1), strict=True):
        if spread <= (1e-6 if what == "term" else 1e-14) * size:
            raise DataError(f"The {what} {name!r} hardly varies in the rows that are used. Drop it, or centre it.")
    if len(names) >= matrix.shape[1]:
        raise DataError(f"There are {len(names)} {what}s but only {matrix.shape[1]} usable rows. Use fewer {what}s.")
    if positions := first_collinear(matrix):
        *others, last = (names[position] for position in positions)
        raise DataError(f"The {what} {last!r} is collinear with {show(others, 12)}. Drop one of them.")


def first_collinear(matrix: Float[np.ndarray, "term row"]) -> list[int]:
    """The first row that is a linear combination of earlier ones, after those. None may be constant."""
    centred = matrix - matrix.mean(1, keepdims=True)
    triangle: Any = np.linalg.qr(centred.T / np.linalg.norm(centred, axis=1), mode="r")
    for last in np.flatnonzero(np.abs(np.diag(triangle)) < 1e-6)[:1]:
        weights = np.linalg.solve(triangle[:last, :last], triangle[:last, last])
        return [*np.flatnonzero(np.abs(weights) > 1e-4).tolist(), int(last)]
    return []
