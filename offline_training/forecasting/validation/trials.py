"""One forecast's examples and folds, on which each forecaster is tried."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from modewatch.models.records import Floats, Ints
from modewatch.offline_training.forecasting.passages import Passages, Ticks
from modewatch.offline_training.forecasting.scores import likelihood, outcome_likelihoods, outcomes
from modewatch.offline_training.forecasting.validation.folds import Fold

_MOST_TESTED = 6000
"""Rows per fold. Neighbouring readings are so alike that more would add little."""


class HeldOut(NamedTuple):
    """A forecaster's entry weights for each fold's test rows, with that fold's passage table."""

    weights: list[Floats]
    tables: list[Floats]


@dataclass(frozen=True)
class Trial:
    """Rows index the arrays here, which cover the examples of one situation."""

    machine: Ints
    time: Floats
    taught: Passages
    passages: Passages
    """What tests are judged by. It may be censored earlier than what training is `taught`."""
    folds: list[Fold]
    grid: Floats
    ticks: Ticks
    bank_table: Floats
    by_interval: bool

    @cached_property
    def tests(self) -> list[Ints]:
        """Each fold's test rows."""
        rows = [np.flatnonzero(fold.tests(self.machine, self.time)) for fold in self.folds]
        return [tested[:: 1 + len(tested) // _MOST_TESTED] for tested in rows]

    @cached_property
    def tested(self) -> Ints:
        return np.concatenate(self.tests)

    @cached_property
    def outcome(self) -> Ints:
        return outcomes(self.passages, self.grid, self.ticks)

    @property
    def observed_share(self) -> float:
        return float(self.passages.observed.mean())

    @cached_property
    def bank_likelihoods(self) -> Floats:
        return outcome_likelihoods(self.bank_table)

    @cached_property
    def clusters(self) -> Ints:
        """For the tested rows: equal for those that wait for the same event, whose errors move together."""
        rows = self.tested
        end = np.round((self.time[rows] + self.passages.remaining[rows]) / self.ticks.size)
        clusters: Ints = np.unique(np.column_stack([self.machine[rows], end]), axis=0, return_inverse=True)[1]
        return clusters.ravel()

    def training(self, fold: Fold) -> tuple[Ints, Ints]:
        """A fold's training rows, and their outcomes as far as they were known at its cut."""
        rows = np.flatnonzero(fold.trains(self.machine, self.time))
        known = self.taught.take(rows).within(fold.cut[self.machine[rows]] - self.time[rows])
        if self.by_interval:
            # An interval need not be in the clock's unit, so only the one that crosses the cut is unknown.
            rows = rows[self.time[rows] < fold.cut[self.machine[rows]]]
            known = self.taught.take(rows)
        return rows, outcomes(known, self.grid, self.ticks)

    def likelihood(self, held_out: HeldOut) -> Floats:
        """Of each tested row's outcome."""
        return np.concatenate(
            [
                likelihood(weights, outcome_likelihoods(table), self.outcome[rows])
                for weights, table, rows in zip(*held_out, self.tests, strict=True)
            ]
        )
