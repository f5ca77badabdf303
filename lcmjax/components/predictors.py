"""Predictors on a standard scale, and the curvature of the models that are linear in them."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from lcmjax.arrays import AnyArray, Module, einsum, namespace, pairs, take
from lcmjax.components.base import Cell
from lcmjax.data.codebook import Codebook
from lcmjax.data.formula import Design, Terms, check_independent
from lcmjax_kernels import stored


class Predictors(Module):
    """An intercept and the columns of a design. Coefficients are reported for the columns as the user gave them."""

    design: Design
    basis: Float[AnyArray, "term term"]
    """Takes coefficients of the user's columns to those of standardised, uncorrelated ones."""

    @classmethod
    def learn(cls, terms: Terms, book: Codebook, responses: Sequence[Hashable] = ()) -> Self:
        """The terms must not be collinear on the rows that have any of the `responses`."""

        if not terms.terms:
            return cls(Design(terms), np.eye(1))
        key = terms.columns, str(terms)
        design = book.learn(
            ("design", *key), lambda _: Design.learn(terms, book.people(terms.columns), book.not_missing)
        )

        def find(_: pd.DataFrame) -> np.ndarray:
            rows = book.people([*terms.columns, *responses])
            matrix = design.matrix(rows)
            matrix = matrix[:, rows[list(responses)].notna().to_numpy().any(1)] if responses else matrix
            check_independent(matrix, design.names)
            basis = np.eye(1 + len(matrix))
            basis[0, 1:] = matrix.mean(1)
            triangle: Any = np.linalg.qr((matrix - basis[0, 1:, None]).T / np.sqrt(matrix.shape[1]), mode="r")
            basis[1:, 1:] = triangle * np.sign(np.diag(triangle))[:, None]
            return basis

        # Responses are reported at the means of their predictors, so those must be the rows' own.
        learn = book.learn if responses else book.learn_scale
        return cls(design, learn(("basis", design.names, tuple(responses)), find))

    def __len__(self) -> int:
        return len(self.basis)

    def cells(self, label: str, variable: Hashable, varying: Sequence[Any] | None = None, **traits: Any) -> list[Cell]:
        """An intercept and the slopes. If `varying` is given, the slopes of other terms are shared."""
        cells = [Cell("intercept", label, variable, **traits)]
        for name, term in zip(self.design.names, self.design.term_of, strict=True):
            shared = varying is not None and term not in varying
            cells.append(Cell("slope", f"{label}~{name}", variable, name, shared=shared, source=term, **traits))
        return cells

    def encode(self, data: pd.DataFrame) -> Float[np.ndarray, "term row"]:
        """The standardised columns, under a row of ones."""
        standard = np.linalg.inv(self.basis[1:, 1:]).T @ (self.design.matrix(data) - self.basis[0, 1:, None])
        return np.vstack([np.ones(len(data)), standard])

    def or_means(self, x: Float[np.ndarray, "term row"] | None) -> Float[np.ndarray, "term row"]:
        return np.eye(len(self), 1) if x is None else x

    def standardize(self, coefficients: Float[AnyArray, "*equation term cls"]) -> Float[AnyArray, "*equation term cls"]:
        return einsum("st,...tk->...sk", self.basis, coefficients)

    def pull_back(self, curvature: Float[AnyArray, "block size size"]) -> Float[AnyArray, "block size size"]:
        """A curvature in the standardised coefficients of several equations, as one in the user's."""
        xp = namespace(curvature)
        basis = xp.kron(xp.eye(curvature.shape[-1] // len(self)), self.basis)
        return basis.T @ curvature @ basis


def linear_curvature(
    variance: Float[AnyArray, "*run block row"], x: Float[AnyArray, "*run term row"]
) -> Float[AnyArray, "*run block term term"]:
    """Minus the Hessian of a generalised linear model, given each row's weighted variance of the response."""
    products, place = _products(x, with_squares=True)
    return take(einsum("...br,...pr->...bp", variance, stored(products)), place, -1)


def multinomial_curvature(
    p: Float[AnyArray, "*run block option row"],
    people: Float[AnyArray, "*run block row"],
    x: Float[AnyArray, "*run term row"],
) -> Float[AnyArray, "*run block option term option term"]:
    """That of a multinomial logit. It adds up to 0 over the options, so only pairs of different options are summed."""
    options, terms = p.shape[-2], x.shape[-2]
    products, place = _products(p, with_squares=options == 1)
    variance = products * people[..., None, :]
    by_pair = linear_curvature(variance.reshape(*x.shape[:-2], -1, x.shape[-1]), x)
    same = np.eye(options, dtype=p.dtype)[..., None, None]
    between = take(by_pair.reshape(*variance.shape[:-1], terms, terms), place, -3) * (1 - same)
    return (same * between.sum(-3, keepdims=True) - between).swapaxes(-3, -2)


def _products(
    x: Float[AnyArray, "*block n row"], with_squares: bool
) -> tuple[Float[AnyArray, "*block pair row"], Int[np.ndarray, "n n"]]:
    """The product of each pair once, and where to find it."""
    first, second, place = pairs(x.shape[-2], with_squares)
    return take(x, first, -2) * take(x, second, -2), place
