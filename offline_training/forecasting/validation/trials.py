"""One forecast's examples and folds, on which each forecaster is tried."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from modewatch.models.records import Floats, Ints
from modewatch.offline_training.forecasting.settings import VALIDATION
from modewatch.offline_training.forecasting.validation.folds import Fold, thinned
from modewatch.offline_training.forecasting.validation.scores import likelihood, outcome_likelihoods, outcomes
from modewatch.offline_training.histories.follow_up import FollowUp
from modewatch.offline_training.histories.passages import Passages, Ticks


class HeldOut(NamedTuple):
    """A forecaster's entry weights for each fold's test rows, with that fold's passage table."""

    weights: list[Floats]
    tables: list[Floats]
    claims: list[Floats] | None = None
    """The part of the other forecasters' shares that it takes over."""


@dataclass(frozen=True)
class Trial:
    """Rows index the arrays here, which cover the examples of one situation."""

    machine: Ints
    time: Floats
    taught: Passages
    judged: Passages
    """What tests are judged by. It may be censored earlier than what training is `taught`."""
    folds: list[Fold]
    grid: Floats
    ticks: Ticks
    bank_table: Floats
    follow_up: FollowUp

    @cached_property
    def tests(self) -> list[Ints]:
        """Each fold's test rows."""
        rows = [np.flatnonzero(fold.tests(self.machine, self.time)) for fold in self.folds]
        return [thinned(tested, VALIDATION.tested) for tested in rows]

    @cached_property
    def tested(self) -> Ints:
        return np.concatenate(self.tests)

    @cached_property
    def outcome(self) -> Ints:
        return outcomes(self.judged, self.grid, self.ticks)

    @cached_property
    def bank_likelihoods(self) -> Floats:
        return outcome_likelihoods(self.bank_table)

    def training(self, fold: Fold) -> tuple[Ints, Ints]:
        """A fold's training rows, and their outcomes as far as they were known at its cut."""
        rows = np.flatnonzero(fold.trains(self.machine, self.time))
        counts, known = self.follow_up.passages_before(
            self.taught.take(rows), self.time[rows], fold.cut[self.machine[rows]]
        )
        return rows[counts], outcomes(known.take(counts), self.grid, self.ticks)

    def likelihood(self, held_out: HeldOut) -> Floats:
        """Of each tested row's outcome."""
        return np.concatenate(
            [
                likelihood(weights, outcome_likelihoods(table), self.outcome[rows])
                for weights, table, rows in zip(held_out.weights, held_out.tables, self.tests, strict=True)
            ]
        )
