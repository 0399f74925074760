"""Choose the number of modes by cross-validation (section 3.5.1): the smallest of the near-best."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple, Self

import numpy as np

from modewatch.models.hmm.model import SelectionPoint
from modewatch.models.records import Floats, Ints
from modewatch.offline_training.modes import em
from modewatch.offline_training.modes.batches import Batch, Batches
from modewatch.offline_training.modes.drafts import Draft
from modewatch.offline_training.modes.em import Fit
from modewatch.offline_training.modes.growth import GROWING, Grower
from modewatch.offline_training.modes.networks.estimation import plain_numbers
from modewatch.offline_training.modes.sequences import Pieces, deal
from modewatch.offline_training.modes.units import Units

Progress = Callable[[str], None]

PAPER_FOLDS = 10
_PAPER_RESTARTS = 30
_FROM_SCRATCH = GROWING._replace(searches=8, from_empty=True)
# How many counts in a row must bring nothing before the search stops.
_PATIENCE = 2
# A smaller gain, in nats a row, is never worth a mode.
_LEAST_GAIN = 1e-3
# Real readings are never exactly a mixture, so the score may creep up until the cap. Then a count is
# near-best if it has all but this share of the gain over one mode, and is within so many nats a value.
_CREEP_SHARE, _CREEP_PER_VALUE = 0.05, 0.015


class Fold(NamedTuple):
    training: Batch
    held_out: Batch
    groups: Ints
    """The machine or block of time that each held-out piece belongs to."""


class Trial(NamedTuple):
    """One number of modes."""

    drafts: list[Draft]
    """Starts for the final fit."""
    held_out: Floats
    """(G,) each group's held-out log-likelihood."""


@dataclass(frozen=True)
class Folds:
    folds: list[Fold]
    readings: Floats
    """(G,) each group's rows with a reading."""

    @classmethod
    def of(
        cls, values: Floats, pieces: Pieces, units: Units, count: int, random: np.random.Generator
    ) -> Self:
        pieces, group, fold = deal(pieces, count, random)
        folds, readings = [], np.zeros(group.max() + 1)
        for held in (fold == each for each in np.unique(fold) if (fold != each).any()):
            training, held_out = (Batch.of(values, pieces.take(part), units) for part in (~held, held))
            if training.readings:
                folds.append(Fold(training, held_out, group[held]))
                np.add.at(readings, np.repeat(group[held], pieces.length[held]), held_out.read[held_out.rows])
        return cls(folds, readings)

    def score(self, drafts: list[Draft]) -> Floats:
        """Each group's log-likelihood under the draft that was fitted without it."""
        scores = np.zeros(len(self.readings))
        for (_, batch, groups), draft in zip(self.folds, drafts, strict=True):
            emitted = em.emit(draft.packed, batch)
            np.add.at(scores, groups, em.log_likelihood(draft.starts, draft.transition, emitted, batch))
        return scores


def counts_up_to(most: int) -> Iterator[int]:
    """Every number of modes up to 12, then in strides of about a sixth."""
    modes = 1
    while modes < most:
        yield modes
        modes += max(1, modes // 6)
    yield most


def by_growing(
    folds: Folds, growers: list[Grower], most: int, pool: Executor, progress: Progress
) -> list[Trial]:
    """The default. Each fold grows its own modes, so nothing held out leaks into them.

    A mode added late often makes up for an early mistake. So the folds then shed modes again, and keep
    whichever fit of each size is the better on their own rows, until a size is clearly too small.
    """
    fits: list[list[Fit]] = []

    def trial(row: list[Fit]) -> Trial:
        drafts = [fit.draft for fit in row]
        return Trial(drafts, folds.score(drafts))

    def grown(modes: int) -> Trial:
        if fits:
            fits.append(
                list(pool.map(Grower.resize, growers, [fit.draft for fit in fits[-1]], repeat(modes)))
            )
        else:
            fits.append(list(pool.map(Grower.first, growers)))
        return trial(fits[-1])

    tried = _while_helpful(folds, map(grown, counts_up_to(most)), progress)
    for place in range(len(tried) - 2, 0, -1):
        larger, modes = [fit.draft for fit in fits[place + 1]], fits[place][0].draft.modes
        shrunk = pool.map(Grower.resize, growers, larger, repeat(modes))
        fits[place] = [min(pair, key=lambda fit: fit.rank) for pair in zip(fits[place], shrunk, strict=True)]
        tried[place] = trial(fits[place])
        if place < _smallest_within(_curve(folds.readings, tried), _LEAST_GAIN):
            break
    return tried


def random_drafts(batch: Batch, modes: int, outliers: bool, random: np.random.Generator) -> list[Draft]:
    """The paper's starts: flat Dirichlet tables. A continuous variable starts from a random row."""
    units, drafts = batch.units, []
    rows = batch.values[batch.rows[batch.read[batch.rows]]]
    for _ in range(_PAPER_RESTARTS if modes > 1 else 1):
        numbers = []
        for row in rows[random.integers(len(rows), size=modes)]:
            cloud = np.nan_to_num(row) + random.normal(scale=0.5, size=(20, len(row)))
            for variable in np.flatnonzero(units.levels):
                law = random.dirichlet(np.ones(units.levels[variable]))
                cloud[:, variable] = random.choice(len(law), len(cloud), p=law)
            numbers.append(plain_numbers(units.levels, cloud, units.floor))
        chain = random.dirichlet(np.ones(modes), modes + 2)
        plain = Draft.plain(units.levels, numbers, outliers)
        drafts.append(Draft(plain.structures, plain.packed, chain[:2], chain[2:]))
    return drafts


def from_scratch(draft: Draft, batch: Batch, family: str) -> Fit:
    data = Batches.single(batch)
    # Arcs learned from a random start's blurred modes would explain away what should tell them apart.
    return em.fit(em.refine(draft, data, GROWING.tolerance, 5).draft, data, family, _FROM_SCRATCH)


def by_restarting(
    folds: Folds,
    starts: Callable[[int], list[Draft]],
    family: str,
    most: int,
    pool: Executor,
    progress: Progress,
) -> list[Trial]:
    """The paper's protocol: fit every random start on every fold, and keep the one that generalises best."""

    def attempt(start: Draft) -> Trial:
        drafts = [from_scratch(start, fold.training, family).draft for fold in folds.folds]
        return Trial(drafts, folds.score(drafts))

    def best(modes: int) -> Trial:
        return max(pool.map(attempt, starts(modes)), key=lambda trial: trial.held_out.sum())

    return _while_helpful(folds, map(best, counts_up_to(most)), progress)


def _while_helpful(folds: Folds, trials: Iterator[Trial], progress: Progress) -> list[Trial]:
    tried: list[Trial] = []
    for trial in trials:
        tried.append(trial)
        curve = _curve(folds.readings, tried)
        progress(f"{curve[-1].modes} mode{'s' * (len(tried) > 1)}: held-out score {curve[-1].score:.4f}")
        if len(tried) > _smallest_within(curve, _LEAST_GAIN) + _PATIENCE:
            break
    return tried


def choose(folds: Folds, tried: list[Trial]) -> tuple[Trial, tuple[SelectionPoint, ...]]:
    """The smallest number of modes that is within a standard error of the best, or nearly as useful."""
    curve = _curve(folds.readings, tried)
    if len(tried) > (chosen := _smallest_within(curve, _LEAST_GAIN)) + _PATIENCE:
        return tried[chosen], curve
    scores = [point.score for point in curve]
    gain = max(scores) - scores[0]
    creep = min(_CREEP_SHARE * gain, _CREEP_PER_VALUE * len(tried[0].drafts[0].levels))
    return tried[_smallest_within(curve, max(creep, _LEAST_GAIN))], curve


def _curve(readings: Floats, tried: list[Trial]) -> tuple[SelectionPoint, ...]:
    best = max(tried, key=lambda trial: trial.held_out.sum()).held_out
    rows, groups = readings.sum(), max(np.count_nonzero(readings), 2)

    def point(trial: Trial) -> SelectionPoint:
        shortfall = best - trial.held_out
        scatter = shortfall - readings * shortfall.sum() / rows
        error = np.sqrt((scatter @ scatter) * groups / (groups - 1)) / rows
        return SelectionPoint(
            modes=trial.drafts[0].modes, score=trial.held_out.sum() / rows, standard_error=error
        )

    return tuple(map(point, tried))


def _smallest_within(curve: tuple[SelectionPoint, ...], margin: float) -> int:
    best = max(point.score for point in curve)
    return next(
        place for place, point in enumerate(curve) if point.score >= best - max(point.standard_error, margin)
    )
