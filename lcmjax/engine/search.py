"""The search for one model's highest maximum: screen many starts, finish the best, repeat until it is replicated.
With free variances, an automatic search ends by trying the neighbours of the best.

A search is a generator. It yields the work that it needs and is sent the outcomes, so the searches of an enumeration
can share their lanes. It decides only between complete batches, which is why threads never change the answer.
"""

from collections.abc import Generator, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from lcmjax.components.base import StartValues, Values
from lcmjax.data import limits
from lcmjax.engine import moves, rehearsal
from lcmjax.engine.devices import MANY_ROWS
from lcmjax.engine.lanes import CONVERGED, FAILED, OUT_OF_STEPS
from lcmjax.engine.ledger import Ledger, float32_tie
from lcmjax.engine.pool import Outcomes
from lcmjax.engine.settings import MAX_PASSES, MAX_STARTS, PASSES_IN_VAIN, REPLICATIONS, Settings
from lcmjax.engine.starts import INIT, MOVED, SCOUTS, SPLIT, SPLITS_PER_PARENT, Starts
from lcmjax.spec.sample import Sample
from lcmjax.spec.spec import Spec

SCOUTING_STEPS = 24
SCREENING_STEPS = 48
FINISHING_STEPS = 2000
CHECKED_AFTER = 500
"""A finalist that is still climbing is examined, since a class can take thousands of steps to collapse."""
COASTING_AFTER = 36
PRECISE_COASTING_AFTER = 100
"""A finish that takes longer is on a plateau which float32 took for a maximum."""


class Stage(IntEnum):
    SCOUT = 0
    """Always EM in float32, so that both algorithms begin from the same starts."""
    SEARCH = 1
    CONTINUE = 2
    """The finalists, which are few and end at different times, so that they need fewer lanes."""
    COAST = 3
    """Finalists on a plateau of many rows, which repay a program with momentum."""
    FINISH = 4
    PRECISE_COAST = 5

    @property
    def is_precise(self) -> bool:
        """Whether it is in float64."""
        return self >= Stage.FINISH


class Request(NamedTuple):
    stage: Stage
    values: StartValues
    budget: Int[np.ndarray, " start"] | int
    is_new: bool = False
    is_thinned: bool = False


type Steps = Generator[Request, Outcomes]
type Leg = tuple[Stage, int]


class Hints(NamedTuple):
    """What a search of a bootstrap draw takes from the fits to the real data."""

    first_start: Values | None = None
    parent: Values | None = None
    """A solution with one class fewer, to split."""
    polish: bool = True
    """False if the log-likelihood in float32 is all that is needed."""


class Search:
    def __init__(self, spec: Spec, sample: Sample, settings: Settings, hints: Hints = Hints()) -> None:  # noqa: B008
        limits.START_VALUES.check(settings.per_round(spec.classes) * spec.table.group.size)
        limits.POSTERIORS.check(len(sample.weights) * spec.classes * spec.structure.slots)
        self.spec, self.sample, self.ledger = spec, sample, Ledger(spec, sample)
        self._settings, self._hints = settings, hints
        self._starts = Starts(spec, sample, settings.seed)
        self.thinned = sample.thinned if rehearsal.is_worthwhile(spec, sample, settings) else None
        is_large = len(sample.weights) > MANY_ROWS
        self._coasts = is_large and settings.algorithm == "em" and spec.structure.is_likelihood
        self._parents = np.empty((0, len(spec.cells), spec.classes - 1))
        self.given = None if settings.init is None else self._starts.given(settings.init)

    def run(self) -> Steps:
        ledger, count = self.ledger, self._settings.per_round(self.spec.classes)
        finalists = min(count, self._settings.finalists or max(count // 4, 8))
        # Where few finalists agree, there are many maxima, and the highest may be rarer than one that has its five.
        enough = max(REPLICATIONS, finalists // 4)
        if self.given is not None:
            ledger.add(np.array([INIT]), (yield Request(Stage.FINISH, self.given, FINISHING_STEPS, is_new=True)))
            ledger.finalist[:] = ledger.precise[:] = ledger.polished[:] = True
        for first in range(0, MAX_STARTS if self._settings.starts == "auto" else count, max(count, 1)):
            yield from self._launch(
                first + np.arange(count), FINISHING_STEPS if finalists == count else SCREENING_STEPS
            )
            chosen = ledger.leaders(np.arange(len(ledger) - count, len(ledger)), finalists)
            ledger.finalist[chosen] = True
            if finalists < count:
                yield from _go_on(ledger, chosen, self._legs(Stage.CONTINUE))
            if self._hints.polish:
                yield from self._polish(ledger)
                yield from self._confirm(enough)
            if ledger.replicated().sum() >= enough:
                break
        if self._settings.starts == "auto" and self._starts.kinds > SPLIT and moves.movable(self.spec):
            yield from self._explore()

    def _launch(self, numbers: Int[np.ndarray, " start"], budget: int) -> Steps:
        """Draw new starts and run them. Splits wait for the scouts that find their parents."""
        kinds = self._starts.kind(numbers)
        nth_split = numbers[kinds == SPLIT] // (SPLIT + 1)
        parent = nth_split // SPLITS_PER_PARENT
        if self._hints.parent is not None:
            self._parents, parent = self._hints.parent[None], 0 * parent
        needed = max(0, parent.max(initial=-1) + 1 - len(self._parents))
        scouts = yield Request(Stage.SCOUT, self._starts.scouts(needed), SCOUTING_STEPS, is_thinned=bool(self.thinned))
        height = np.where(scouts.status == FAILED, -1e300, scouts.height).reshape(-1, SCOUTS)
        self._parents = np.concatenate([self._parents, scouts.values[height.argmax(1) + SCOUTS * np.arange(needed)]])

        values = np.empty((len(numbers), *self.ledger.values.shape[1:]))
        values[kinds != SPLIT] = self._starts.unsplit(kinds[kinds != SPLIT])
        if len(parent):
            values[kinds == SPLIT] = self._starts.splits(self._parents[parent], nth_split)
        if self._hints.first_start is not None and numbers[0] == 0:
            values[0] = self._hints.first_start
        if self.thinned:
            self.ledger.add(kinds, *(yield from _rehearsed(values, budget, keeps_rare_rows=not self.sample.block)))
        else:
            self.ledger.add(kinds, (yield Request(Stage.SEARCH, values, budget, is_new=True)))

    def _legs(self, stage: Stage) -> list[Leg]:
        """How a finalist's steps are divided, in `CONTINUE` or in `FINISH`."""
        coast, after = (
            (Stage.PRECISE_COAST, PRECISE_COASTING_AFTER) if stage.is_precise else (Stage.COAST, COASTING_AFTER)
        )
        unchecked = [(stage, after), (coast, CHECKED_AFTER - after)] if self._coasts else [(stage, CHECKED_AFTER)]
        return [*unchecked, (stage, FINISHING_STEPS - CHECKED_AFTER)]

    def _polish(self, ledger: Ledger, also: Sequence[int] = ()) -> Steps:
        """Rank the leaders in float64, and take the best to convergence there, until the best is one so finished."""
        (stage, budget), *later = self._legs(Stage.FINISH)
        while (best := ledger.best()) is not None:
            height = ledger.height[best]
            tie = float32_tie(height)
            finished = (ledger.finalist | (ledger.status == CONVERGED)) & ledger.in_the_running()
            measure = finished & ~ledger.precise & (ledger.height >= height - tie)
            chosen = np.isin(np.arange(len(ledger)), [best, *also])
            finish = ~ledger.polished & (chosen | (finished & (not ledger.float32_suffices)))
            if not (numbers := np.flatnonzero(measure | finish)).size:
                return
            ledger.polished[finish] = ledger.finalist[finish] = True
            yield from _advance(ledger, stage, numbers, np.where(finish[numbers], budget, 1))
            yield from _go_on(ledger, np.flatnonzero(finish), later)
            # Classes that are very tight beside the distances between them cannot be resolved in float32.
            ledger.float32_suffices &= ledger.best() != best or bool(abs(ledger.height[best] - height) < tie)

    def _confirm(self, enough: int) -> Steps:
        """float32 can stop short of a flat maximum. Only a finish in float64 then shows which starts replicate it."""
        ledger, most = self.ledger, 2  # So few, until that has borne fruit.
        while (reached := ledger.replicated().sum()) < enough:
            yield from self._polish(ledger, also=ledger.runners_up()[: min(most, enough - reached)].tolist())
            if ledger.replicated().sum() <= reached:
                return
            most = enough

    def _explore(self) -> Steps:
        """Try the neighbours of the best solution, for as long as that gains.

        Neighbours are no independent evidence for a maximum, so only one that gains enters the ledger.
        """
        ledger, sample = self.ledger, self.sample
        mover = moves.Moves(self.spec, self.thinned or sample, sample.weights.sum(), self._starts)
        parents, is_thorough, in_vain = None, False, 0
        for _ in range(MAX_PASSES):
            if (number := ledger.best()) is None:
                return
            best = ledger.outcome(number)
            if parents is None:
                parents = yield Request(Stage.SCOUT, mover.without_each(best.values[0]), SCREENING_STEPS)
            is_thorough = is_thorough or mover.is_contested(best, parents)
            if (yield from self._try((mover.neighbours if is_thorough else mover.glance)(best, parents))):
                parents, is_thorough, in_vain = None, True, 0
            elif (in_vain := in_vain + 1) == PASSES_IN_VAIN or not is_thorough:
                return

    def _try(self, neighbours: StartValues) -> Generator[Request, Outcomes, bool]:
        """Whether one of them leads higher than the best."""
        if not (count := len(neighbours)):
            return False
        trial = Ledger(self.spec, self.sample)
        trial.float32_suffices = self.ledger.float32_suffices
        trial.add(np.full(count, MOVED), (yield Request(Stage.SEARCH, neighbours, SCREENING_STEPS)))
        trial.finalist[chosen := trial.leaders(np.arange(count), min(count, 8))] = True
        yield from _go_on(trial, chosen, self._legs(Stage.CONTINUE))
        if self.ledger.is_beaten_by(trial, margin=0.5) or not trial.float32_suffices:
            yield from self._polish(trial)
        if (winner := trial.best()) is None or not self.ledger.is_beaten_by(trial):
            return False
        self.ledger.add(np.array([MOVED]), trial.outcome(winner))
        yield from self._polish(self.ledger)
        return True


def _advance(ledger: Ledger, stage: Stage, numbers: Int[np.ndarray, " start"], budget: np.ndarray | int) -> Steps:
    outcomes = yield Request(stage, ledger.values[numbers], budget)
    # A single step only measures a start again.
    status = np.where((budget == 1) & (outcomes.status != FAILED), ledger.status[numbers], outcomes.status)
    ledger.update(numbers, outcomes._replace(status=status), precise=stage.is_precise)


def _go_on(ledger: Ledger, numbers: Int[np.ndarray, " start"], legs: list[Leg]) -> Steps:
    """Each leg takes those that ran out of steps and have not collapsed."""
    for stage, budget in legs:
        if len(numbers := ledger.uncollapsed(numbers[ledger.status[numbers] == OUT_OF_STEPS])):
            yield from _advance(ledger, stage, numbers, budget)


def _rehearsed(
    values: StartValues, budget: int, keeps_rare_rows: bool
) -> Generator[Request, Outcomes, tuple[Outcomes, np.ndarray]]:
    """Starts go on from where a thinned sample led them. Those that agree go on as one, if the others bear that out.

    Returns every start's outcome, and which are only copies.
    """
    tried = yield Request(Stage.SEARCH, values, rehearsal.STEPS, is_thinned=True)
    merged, fresh, beaten = rehearsal.divide(tried, keeps_rare_rows)
    copies = merged & (merged.cumsum() > 1)
    begun = np.where(fresh[:, None, None], values, tried.values)
    left = budget - np.select([fresh | merged, beaten], [0, rehearsal.SAVED_IF_BEATEN], rehearsal.SAVED_STEPS)
    outcomes = yield Request(Stage.SEARCH, begun[~copies], left[~copies], is_new=True)
    place = np.where(copies, merged.argmax(), (~copies).cumsum() - 1)
    found = Outcomes(*(column[place] for column in outcomes))
    if not merged.any() or rehearsal.is_confirmed(found, merged):
        return found, copies
    for column, own in zip(found, (yield Request(Stage.SEARCH, values[merged | beaten], budget)), strict=True):
        column[merged | beaten] = own
    return found, np.zeros_like(copies)
