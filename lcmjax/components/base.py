"""The interface between the engine and one part of a model.

All parameters of a model sit in one matrix of `values`, in the user's units, with a row for each `Cell` and a column
for each class. A component owns some consecutive rows and sees only those.
"""

import abc
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from jaxtyping import Float, Int, Shaped

from lcmjax.arrays import AnyArray, Module
from lcmjax.data.codebook import Codebook
from lcmjax_kernels import product

type Values = Float[AnyArray, "cell cls"]
type Coefficients = Float[AnyArray, "coefficient cls"]
type Features = Shaped[AnyArray, "feature row"]
type ByClass = Float[AnyArray, "cls row"]
type Rows = Shaped[np.ndarray, "column row"]
type StartValues = Float[np.ndarray, "start cell cls"]
type Centres = Shaped[np.ndarray, "start column cls"] | None
type Curvature = Float[AnyArray, "block size size"]
"""The diagonal blocks of a matrix whose rows and columns run through the entries in the order of `to_blocks`."""

type Domain = Literal["real", "positive", "probability", "share"]
type Identifies = Literal["classes", "itself", "nothing"]


@dataclass(frozen=True)
class Cell:
    """One parameter, which has a value in every class."""

    kind: str
    label: str = ""
    """What stands in the brackets of its name."""
    variable: Hashable = None
    term: Hashable = None
    domain: Domain = "real"
    """The probabilities of one variable sum to 1 within a class. A share sums to 1 over the classes."""
    shared: bool = False
    """Whether it is equal in all classes."""
    fixed: float | tuple[float, ...] | None = None
    """One value for all classes, or one for each."""
    anchored: bool = False
    """Whether only its differences between classes matter, so that it is 0 in the reference class."""
    source: Hashable = None
    """The formula's term that a slope belongs to. A categorical term has several slopes."""
    wave: Hashable = None
    group: Hashable = None
    """The wave and the known group that it is particular to, if any."""
    origin: int | None = None
    """The class at the wave before, or the group class, that a chance is conditional on."""
    level: Literal["class", "member", "group"] = "class"
    """In a two-level model, the origin of a "member" cell and the columns of a "group" cell are group classes."""
    limit: int | None = None
    """How many classes it has, if that may be fewer than the columns."""

    def name(self, column: int) -> str:
        label, number = self.label, "" if self.shared else f"#{column + 1}"
        if self.origin is not None and self.level == "class":
            label, number = f"{self.origin + 1}>{column + 1}" + (f"~{self.term}" if self.term else ""), ""
        group = f"G{self.origin + 1}" if self.origin is not None and self.level == "member" else self.group
        places = ("" if self.wave is None else f"@{self.wave}") + ("" if group is None else f"|{group}")
        return (f"{self.kind}[{label}]" if label else self.kind) + number + places


@dataclass(frozen=True)
class Defect:
    """Why a maximum is set aside."""

    kind: Literal["collapsed", "improper"]
    """A collapsed solution is never reported. An improper one is, with a warning, if there is no other."""
    reason: str


class Place(NamedTuple):
    """Where a component stands in a structure."""

    role: Literal["measurement", "single", "first", "transition", "group", "member"] = "measurement"
    slots: tuple[int, ...] = ()
    """The waves that it serves, or none in a model of one class variable."""
    limit: int | None = None
    is_evidence: bool = False
    """Whether it holds what an earlier fit says about each row's class."""


class Component(Module):
    """A family or the chances of a class variable, bound to data.

    Compiled code receives only the array fields and the static ones, so models that differ in names share a program.
    """

    @property
    def linear(self) -> bool:
        """Whether the log-density is `coefficients.T @ features`. All such components share one matrix product."""
        return True

    @property
    def closed_form(self) -> bool:
        """Whether it has `maximize`. If not, or under a user's constraints, it takes Newton steps on `information`."""
        return True

    @property
    def is_logit(self) -> bool:
        """Whether its values are logits or log rates, which can run off to infinity."""
        return False

    @property
    def place(self) -> Place:
        return Place()

    @property
    def runs(self) -> int:
        """Its cells are so many runs of one length, between which the information is 0."""
        return 1

    def to_blocks(self, entries: Shaped[AnyArray, "cell cls"], blocks: int) -> Shaped[AnyArray, "block size"]:
        """By run, then by class, then by cell."""
        return entries.reshape(self.runs, -1, entries.shape[1]).swapaxes(1, 2).reshape(blocks, -1)

    def from_blocks(self, entries: Shaped[AnyArray, "block size"], classes: int) -> Shaped[AnyArray, "cell cls"]:
        return entries.reshape(self.runs, classes, -1).swapaxes(1, 2).reshape(-1, classes)

    @abc.abstractmethod
    def cells(self) -> list[Cell]:
        """The parameters, in the order of their rows."""

    @abc.abstractmethod
    def encode(self, data: pd.DataFrame) -> Rows:
        """The columns that this component reads, as numbers."""

    def adapt(self, rows: Rows) -> Self:
        """The same component, with its features laid out for these rows."""
        return self

    def for_weights(self) -> Self:
        """The same component, with an M step that leads uphill even if negative weights leave it no maximum."""
        return self

    def prepare(self, rows: Rows) -> Features:
        """What the log-density needs of the rows. It has no parameters, and a missing cell contributes zeros."""
        return rows

    def cost(self, features: Features) -> int:
        """For a component that is not linear, how many features of a matrix product would take as long."""
        return 40 * len(features)

    @abc.abstractmethod
    def coefficients(self, values: Values) -> Coefficients:
        """What the log-density needs of each class."""

    def log_density(self, coefficients: Coefficients, features: Features) -> ByClass:
        return product(coefficients.T, features.T)

    def statistics(self, features: Features, posterior: ByClass) -> Coefficients | None:
        """The gradient of the weighted log-density in the coefficients, if there is a faster way than autodiff."""
        return None

    def maximize(self, stats: Coefficients, values: Values) -> Values:
        """The M step. `stats` is the gradient of the log-likelihood in the coefficients.

        For a linear component that is the posterior-weighted sum of the features. Probabilities and shares are returned
        as expected counts, which the parameter table pools and scales.
        """
        raise NotImplementedError

    def curvature(self, coefficients: Coefficients, features: Features, posterior: ByClass) -> Curvature | None:
        """Minus the complete-data Hessian in the coefficients for a block of rows, if the stats do not determine it."""
        return None

    def information(self, stats: Coefficients, curvature: Curvature | None, values: Values) -> Curvature:
        """The complete-data information about the values."""
        raise NotImplementedError

    @abc.abstractmethod
    def standardize(self, change: Values, values: Values) -> Values:
        """A change from `values` in units where 1 is large, whatever the scale of the data. Linear in `change`."""

    def centres(self, picked: Shaped[np.ndarray, "start column cls"], rows: Rows) -> Centres:
        """Where classes begin, given a random row for each and a sample of rows."""
        return picked

    @abc.abstractmethod
    def start(self, noise: StartValues, centres: Centres) -> StartValues:
        """Starting values from uniform noise: anywhere plausible, or with each class near a given row."""

    def rebase(self, values: Float[AnyArray, "*start cell cls"], reference: int) -> Float[AnyArray, "*start cell cls"]:
        """The values that give the same model with the anchored cells at 0 in class `reference`."""
        return values


class Measurement(Component):
    """A bound family: the density of some observed variables in each class."""

    reads_predictors: ClassVar[bool] = True
    """False spares `sample` a table of the columns that were drawn before."""

    @property
    def identifies(self) -> Identifies:
        """What is identified for certain: any number of classes, its own parameters given the classes, or neither."""
        return "itself"

    @abc.abstractmethod
    def sample(
        self, rng: np.random.Generator, values: Values, classes: Int[np.ndarray, " row"], data: pd.DataFrame
    ) -> dict[Hashable, np.ndarray | pd.Index]:
        """Draw the modelled columns for people in the given classes. `data` holds their predictors."""

    def own_slots(self, by_slot: Shaped[np.ndarray, "slot *cls row"]) -> Shaped[np.ndarray, "*cls _row"]:
        """Of classes or posteriors at every wave, those that go with its rows."""
        return by_slot[0]

    def categories(self) -> dict[Hashable, pd.Index] | None:
        """The levels of each column, if it models plain categorical items."""
        return None

    def profile_cells(self) -> list[Cell]:
        """What describes a class to a reader: a probability for each level, or a mean."""
        return self.cells()

    def profile(self, values: Values) -> Float[AnyArray, "profile cls"]:
        return values

    def response_cells(self) -> list[Cell]:
        """What a regression predicts: the rows of the profile, or latent factors."""
        return self.profile_cells()

    def response(self, values: Values, x: Float[np.ndarray, "term row"] | None) -> Float[AnyArray, "response cls row"]:
        """At these encoded predictors, or else at their means."""
        return self.profile(values)[..., None]

    def profile_scale(self) -> Float[np.ndarray, " profile"]:
        """What counts as a large difference in each row of the profile."""
        return np.full(len(self.profile_cells()), 0.5)

    def spread(self, values: Values) -> Float[np.ndarray, "profile cls"]:
        """The standard deviation within each class around each row of the profile, where that has a meaning."""
        return np.full((len(self.profile_cells()), values.shape[1]), np.nan)

    @property
    def can_be_defective(self) -> bool:
        return type(self).defect is not Measurement.defect

    def defect(self, values: Values, rows: Rows, people: Callable[[], ByClass]) -> Defect | None:
        """What is wrong with a maximum. `people()` computes how many of each pattern are in each class."""
        return None


class Family(abc.ABC):
    """What users write to say how some columns depend on class. It holds names and options, and no data."""

    by_wave: ClassVar[bool] = False
    """Whether it belongs to one wave even under invariant measurement."""

    @property
    @abc.abstractmethod
    def items(self) -> tuple[Hashable, ...]:
        """The columns that it models. They may have missing cells."""

    @property
    def predictors(self) -> tuple[Hashable, ...]:
        """The columns that it conditions on. Rows that miss one are left out."""
        return ()

    @abc.abstractmethod
    def bind(self, book: Codebook) -> list[Measurement]:
        """Check the columns, and learn their levels or scales from the rows that the fit uses."""

    def only(self, items: Sequence[Hashable]) -> Family:
        """The family of some of its items, if they are independent of the others within a class."""
        raise ValueError(
            f"free_items cannot split items that are modelled jointly ({self}). Use measurement='free', and equate "
            "the other items' parameters with constrain."
        )

    @abc.abstractmethod
    def __str__(self) -> str:
        """What it assumes, in one line of a summary."""
