"""One forecast's examples and outcomes, split into machines with whole lives and those met in mid-life."""

from dataclasses import dataclass

import numpy as np

from modewatch.models.records import Ints
from modewatch.offline_training.forecasting.data import ForecastData
from modewatch.offline_training.forecasting.examples import Examples
from modewatch.offline_training.forecasting.trend.bank_weights import make_bank
from modewatch.offline_training.forecasting.validation.scores import kaplan_meier
from modewatch.offline_training.forecasting.validation.trials import Trial
from modewatch.offline_training.histories.passages import TargetSpec

_OUTLASTING = 0.1
"""When more than this share of passages outlasts the log, the law's tail is unknown."""
_NEAR = 0.05
"""Where events are also rare, the far future would drown the near one that alerts rest on. So each example
is followed for this share of a life, or with probability 1/x for x times as long (in tests, 1/x²).
Being random, this censoring biases nothing."""
_SCARCE_EVENTS, _RARELY_OBSERVED = 40, 0.3
_LEAST_WHOLE = 0.3
"""Whole lives get a forecast of their own when they hold this share of the observed passages."""


class TargetData:
    """What every forecaster learns one target from."""

    def __init__(self, data: ForecastData, spec: TargetSpec, examples: Examples) -> None:
        self._data, self.spec, self.examples = data, spec, examples
        self._passages = data.passages(examples.row, spec)
        self.lives = data.log.follow_up.lives(data.log.bounds, spec, examples.row)
        self.events = int(self.lives.ended.sum())
        remaining, observed = self._passages.take(examples.natural)
        outlasting = bool(kaplan_meier(remaining, observed, np.quantile(remaining, [0.98]))[0] > _OUTLASTING)
        self.reach = max(remaining.max() / data.tick, 1.0) if outlasting else None
        self.bank = make_bank(remaining / data.tick, outlasting)
        self._bank_table = self.bank.table(data.grid)
        self.rare = outlasting and (self.events < _SCARCE_EVENTS or observed.mean() < _RARELY_OBSERVED)
        self.scarce = self.events < _SCARCE_EVENTS * (5 if self.rare else 1)
        self._taught = self._judged = self._passages
        if self.rare:
            near = max(_NEAR * data.scales.typical_passage, 2 * data.tick)
            factor = 1 / (1 - np.random.default_rng(data.seed).random(len(examples.row)))
            self._taught = self._passages.within(data.scales.ticks.end_of(near * factor))
            self._judged = self._passages.within(data.scales.ticks.end_of(near * np.sqrt(factor)))

    def situations(self) -> list["Situation"]:
        """Whole lives and then partial ones, or all together where either is scarce."""
        partial, natural = self.examples.outlook.partial, self.examples.natural
        observed = self._passages.observed & natural
        # With several kinds, a late entry's next life is whole but lacks the other kinds' ages.
        whole = ~partial & (natural | (len(self._data.model.kinds) > 1))
        both = [self._situation(np.flatnonzero(whole), True), self._situation(np.flatnonzero(partial), False)]
        testable = all(len(situation.trial.tested) > 1 for situation in both)
        if testable and np.sum(observed & whole) >= _LEAST_WHOLE * np.sum(observed):
            return both
        return [self._situation(np.arange(len(natural)), True)]

    def _situation(self, rows: Ints, main: bool) -> "Situation":
        data, examples = self._data, self.examples
        trial = Trial(
            examples.machine[rows],
            examples.time[rows],
            self._taught.take(rows),
            self._judged.take(rows),
            data.folds,
            data.grid,
            data.scales.ticks,
            self._bank_table,
            data.log.follow_up,
        )
        return Situation(self, rows, trial, main)


@dataclass(frozen=True, eq=False)
class Situation:
    """The examples that get one blend of forecasters."""

    target: TargetData
    rows: Ints
    """Of the target's examples."""
    trial: Trial
    main: bool
    """True for the first situation, which is the one that validation reports."""

    @property
    def tests(self) -> list[Ints]:
        """The examples that each fold is tested on."""
        return [self.rows[tested] for tested in self.trial.tests]
