"""Runs the searches for several numbers of classes side by side on shared pools."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import closing
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from lcmjax.components.base import StartValues
from lcmjax.engine import em, lbfgs, momentum
from lcmjax.engine.checkpoint import digest
from lcmjax.engine.cores import Cores
from lcmjax.engine.devices import arrange, find_device, needs_fleet
from lcmjax.engine.fleet import Fleet
from lcmjax.engine.lanes import RUNNING
from lcmjax.engine.objective import Objective
from lcmjax.engine.placement import place_data
from lcmjax.engine.pool import Jobs, Outcomes, Run, Source, Workers
from lcmjax.engine.progress import Progress
from lcmjax.engine.search import Request, Search, Stage
from lcmjax.engine.settings import Settings
from lcmjax.engine.stripes import Stripes
from lcmjax.errors import FitError
from lcmjax.spec.estimate import Estimate
from lcmjax.spec.sample import Sample
from lcmjax.spec.spec import Spec


def maximize(searches: Sequence[Search], settings: Settings) -> list[Estimate | FitError]:
    """The best solution of each search, or why it has none.

    The searches may differ in their classes and their samples, and `settings` says what they have in common.
    """
    device = find_device(settings.device)
    if searches:
        with closing(Workers(device)) as workers, closing(Progress(settings.progress)) as bar:
            _Driver(searches, settings, workers, bar).run()
    many = any(search.sample is not searches[0].sample for search in searches)
    return [search.ledger.conclude(device, settings.prior, many) for search in searches]


def maximize_any(searches: Sequence[Search], settings: Settings) -> list[Estimate | FitError]:
    """As `maximize`, for searches that may not all fit one compiled program. Those that do run together."""
    groups: dict[Hashable, list[Search]] = defaultdict(list)
    for search in searches:
        groups[search.spec.fingerprint()].append(search)
    found = {s: own for group in groups.values() for s, own in zip(group, maximize(group, settings), strict=True)}
    return [found[search] for search in searches]


def maximize_one(spec: Spec, sample: Sample, settings: Settings) -> Estimate:
    (found,) = maximize([Search(spec, sample, settings)], settings)
    if isinstance(found, FitError):
        raise found
    return found


class _Driver:
    def __init__(self, searches: Sequence[Search], settings: Settings, workers: Workers, bar: Progress) -> None:
        self._searches, self._settings, self._workers, self._bar = searches, settings, workers, bar
        sources = list({id(search.sample): Source(search.spec, search.sample) for search in searches}.values())
        spec, samples, self._started = searches[0].spec, [source.sample for source in sources], 0
        sources += {id(own.thinned): Source(own.spec, own.thinned) for own in searches if own.thinned}.values()
        self._numbers = {id(source.sample): number for number, source in enumerate(sources)}
        specs = {search.spec.classes: search.spec for search in searches}
        is_fleet = needs_fleet(settings.device)
        starts = sum(settings.per_round(search.spec.classes) for search in searches) // len(samples)
        platform = workers.device.platform
        layout, self._widths = arrange(list(specs.values()), samples, platform, None if is_fleet else starts)
        self._piece = layout.lanes * (64 if layout.pad_classes else 16)
        self._specs = {width: specs.get(width) or spec.with_classes(width) for width in self._widths.values()}
        self._engines: Sequence[Cores | Stripes | Fleet]  # For the search, and for the finish.
        if is_fleet:
            widest = self._specs[max(self._specs)]
            self._engines = 2 * [Fleet(workers, layout, widest, sources, samples, settings, starts)]
        else:
            # The imaginary people of a prior need each row's potentials, which tiles do not have.
            data = place_data(workers, sources, layout, 0 if settings.prior else starts * len(samples))
            self._engines = [(Stripes if shares else Cores)(workers, layout, data) for shares in layout.shares]
        # On a CPU, each pool begins to compile when it is made.
        stages = (Stage.SEARCH, Stage.FINISH) if settings.starts else (Stage.FINISH,)
        self._pools = {(stage, width): self._pool(stage, width) for stage in stages for width in self._specs}

    def _algorithm(self, stage: Stage) -> Any:
        if stage in (Stage.COAST, Stage.PRECISE_COAST):
            return momentum
        return em if stage == Stage.SCOUT or self._settings.algorithm == "em" else lbfgs

    def _pool(self, stage: Stage, width: int) -> Run:
        algorithm, spec = self._algorithm(stage), self._specs[width]
        prior: Any = np.float64(self._settings.prior) if self._settings.prior else None
        precise: Any = np.bool_(stage.is_precise)
        data: Any = None  # The pool supplies each job's own.
        # A later step without starts is only finished. Any other model shares the program of its search.
        never_rounds = algorithm is lbfgs or (spec.has_evidence and not self._settings.starts)
        objective = Objective(spec.traced(), data, prior, precise, algorithm.plan(spec), never_rounds=never_rounds)
        return self._engines[stage.is_precise].pool(algorithm, objective, finishing=stage != Stage.SEARCH)

    def run(self) -> None:
        runs = {search: search.run() for search in self._searches}
        pending = {search: next(run) for search, run in runs.items()}
        while pending:
            keys = {search: (request.stage, self._widths[search.spec.classes]) for search, request in pending.items()}
            key = min(keys.values())
            batch = {search: pending.pop(search) for search in keys if keys[search] == key}
            for search, outcomes in zip(batch, self._serve(batch, *key), strict=True):
                try:
                    pending[search] = runs[search].send(outcomes)
                except StopIteration:
                    last = self._searches[-1]
                    self._bar.show(self._started, self._started, last.spec.classes, last.ledger.best_loglik())

    def _serve(self, batch: dict[Search, Request], stage: Stage, width: int) -> list[Outcomes]:
        """Run the requests as one set of jobs, and give each its own outcomes."""
        requests = list(batch.values())
        sizes = [len(request.values) for request in requests]
        budget = np.concatenate([np.full(size, own.budget) for own, size in zip(requests, sizes, strict=True)])
        jobs = Jobs(
            np.concatenate([_padded(own.values, width) for own in requests]),
            np.repeat([own.values.shape[2] for own in requests], sizes),
            np.where(budget > 1, budget * self._algorithm(stage).PACE, 1),
            np.repeat(
                [self._numbers[id(s.thinned if own.is_thinned else s.sample)] for s, own in batch.items()], sizes
            ),
        )
        is_new = np.repeat([request.is_new for request in requests], sizes)
        before, self._started = self._started, self._started + int(is_new.sum())
        largest = max(batch, key=lambda search: search.spec.classes)
        record = largest.ledger.best_loglik()

        def watch(part: slice, outcomes: Outcomes) -> None:
            best = outcomes.loglik[jobs.classes[part] == largest.spec.classes].max(initial=record)
            done = before + int(is_new[: part.start].sum() + (outcomes.status[is_new[part]] != RUNNING).sum())
            self._bar.show(done, self._started, largest.spec.classes, best)

        outcomes = self._advance(jobs, stage, width, watch) if sum(sizes) else Outcomes.pending(jobs)
        return [
            Outcomes(outcomes.values[first:end, :, : own.values.shape[2]], *(rest[first:end] for rest in outcomes[1:]))
            for own, (first, end) in zip(requests, pairwise(accumulate(sizes, initial=0)), strict=True)
        ]

    def _advance(self, jobs: Jobs, stage: Stage, width: int, watch: Callable[[slice, Outcomes], None]) -> Outcomes:
        """With a checkpoint, in pieces that are stored under their contents. A search that resumes replays them."""
        if (stage, width) not in self._pools:
            self._pools[stage, width] = self._pool(stage, width)

        def run(part: slice) -> dict[str, np.ndarray]:
            return self._pools[stage, width](Jobs(*(own[part] for own in jobs)), partial(watch, part))._asdict()

        if (checkpoint := self._settings.checkpoint) is None:
            return Outcomes(**run(slice(0, None)))
        parts = [slice(first, first + self._piece) for first in range(0, len(jobs.values), self._piece)]
        keys = [digest([self._identity, int(stage), [own[part] for own in jobs]]) for part in parts]
        pieces = [checkpoint.remember(key, partial(run, part)) for key, part in zip(keys, parts, strict=True)]
        return Outcomes(*(np.concatenate([piece[name] for piece in pieces]) for name in Outcomes._fields))

    @cached_property
    def _identity(self) -> str:
        """Tells apart the models and the bootstrap draws that share a checkpoint."""
        return digest(
            [(s.sample.rows, s.sample.weights, s.spec.table.group, s.spec.table.fixed) for s in self._searches]
        )


def _padded(values: StartValues, width: int) -> StartValues:
    """Fill the spare classes with copies of the last, which are valid values and are given no weight."""
    count, cells, classes = values.shape
    if not count:
        return np.empty((0, cells, width))
    return values if classes == width else values[..., np.minimum(np.arange(width), classes - 1)]
