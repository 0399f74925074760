"""What the fitting of every forecast shares: the log, its folds and its scales of time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from modewatch.models.chain import Chain
from modewatch.models.errors import InputError
from modewatch.models.forecast.laws import Method
from modewatch.models.forecast.table import make_grid
from modewatch.models.model_file import Model
from modewatch.models.records import Flags, Floats, Ints
from modewatch.models.schema.events import Events
from modewatch.models.schema.layout import Layout
from modewatch.offline_training.forecasting.chain_fit import fit_exits
from modewatch.offline_training.forecasting.lives import Histories
from modewatch.offline_training.forecasting.passages import Passages, Ticks, find_passages, history_ends
from modewatch.offline_training.forecasting.spells import Spells
from modewatch.offline_training.forecasting.validation.folds import Fold, make_folds

Choice: TypeAlias = Literal["auto", Method]
_TABLE_LENGTH = 16
"""The tables reach this many times the longest history, where even a slow tail has died away."""
_SKIPPED = 5000
_TICKS_PER_INTERVAL = 50
_INTERVALS_REMEMBERED = 100.0


class Aim(NamedTuple):
    """A forecast to make: of the kinds in `ends`, if those in `censors` are left undone."""

    name: str | None
    ends: tuple[int, ...]
    censors: tuple[int, ...]
    clock: tuple[int, ...]
    """The kinds that set its age to zero."""

    @property
    def title(self) -> str:
        return self.name or "the next maintenance"


@dataclass(frozen=True)
class Course:
    model: Model
    """With no forecasts yet."""
    layout: Layout
    """Of `events`, which may have more columns than the model."""
    events: Events
    columns: Ints
    """The columns of `events` that the model reads."""
    histories: Histories
    headline: Aim
    spells: Spells
    rows: Ints
    """The row of `events` for each step of the spells."""
    readings: Floats
    occupancy: Floats
    choice: Choice
    seed: int

    def passages(self, rows: Ints, aim: Aim) -> Passages:
        return find_passages(self.layout, self.events, rows, aim.ends, aim.censors, self.histories.outages)

    @cached_property
    def life(self) -> float:
        """The typical number of steps over which a machine is watched between renewals."""
        if self.layout.interval:
            return _INTERVALS_REMEMBERED
        lives = self.histories.lives(self.headline.ends + self.headline.censors, ())
        unfinished = np.append(np.diff(lives.machine) != 0, True) & ~lives.ended
        count = max(1, int(np.sum(lives.ended | unfinished)))
        return max(4.0, float(np.sum(lives.stop - lives.start)) / self.model.clock.step / count)

    @cached_property
    def typical_passage(self) -> float:
        """A life or an interval, in the log's unit."""
        if not self.layout.interval:
            return self.life * self.model.clock.step
        remaining = self.passages(self.rows, self.headline).remaining
        if not remaining.any():
            raise InputError(f"no interval in {self.layout.interval} is longer than 0. Check --interval.")
        return float(np.median(remaining[remaining > 0]))

    @cached_property
    def tick(self) -> float:
        if not self.layout.interval:
            return self.model.clock.step
        # A power of two keeps whole-numbered intervals on the grid.
        return float(2 ** np.floor(np.log2(self.typical_passage / _TICKS_PER_INTERVAL)))

    @cached_property
    def pace(self) -> float:
        """Steps on the clock for each step of the spells: above 1 where they skip routine gaps."""
        gaps = np.diff(self.events.time[self.rows])
        stops = history_ends(self.events, self.histories.outages)
        # Neighbouring steps of one history, with no outage between them and no rows that sampling skipped.
        joined = (np.diff(np.append(0, np.cumsum(stops))[self.rows]) == 0) & (np.diff(self.rows) < _SKIPPED)
        return (
            1.0
            if self.layout.interval or not joined.any()
            else max(1.0, float(gaps[joined].mean()) / self.tick)
        )

    @cached_property
    def ticks(self) -> Ticks:
        if self.layout.interval:
            return Ticks(self.tick, between_readings=False)
        remaining, observed = self.passages(self.rows[self.spells.offsets[1:] - 1], self.headline)
        last = remaining[observed] / self.tick
        return Ticks(
            self.tick, between_readings=bool(2 * np.sum(abs(last - np.round(last)) > 0.1) > len(last))
        )

    @cached_property
    def grid(self) -> Floats:
        longest = self.passages(self.rows, Aim(None, (), (), ())).remaining.max()
        return make_grid(min(_TABLE_LENGTH * (longest / self.tick + 2), 1e14))

    @property
    def folds(self) -> list[Fold]:
        return self._folds[0]

    @property
    def folding(self) -> str:
        return self._folds[1]

    @cached_property
    def _folds(self) -> tuple[list[Fold], str]:
        events = self.histories.occurrences(self.headline.ends)
        if self.layout.interval:
            events = np.bincount(self.events.machine, minlength=len(events))
        return make_folds(self.events.machine, self.events.time, events, self.seed)

    def chain_for(self, fold: Fold) -> Chain:
        """The model's chain, with hazards from the fold's training steps alone."""
        known = self._known_to(fold)
        exits = fit_exits(self.occupancy, self.spells, len(self.model.kinds), known)
        return self.model.chain.model_copy(update={"exits": exits})

    def spells_for(self, fold: Fold) -> Spells:
        spells = self.spells
        known = self._known_to(fold)
        lengths = np.add.reduceat(known.astype(np.int64), spells.offsets[:-1])
        kept, whole = lengths > 0, lengths == np.diff(spells.offsets)
        offsets = np.append(0, np.cumsum(lengths[kept]))
        return Spells(
            spells.modes[known],
            offsets,
            spells.opened_by[kept],
            spells.new[kept],
            (spells.closed_by * whole)[kept],
        )

    def _known_to(self, fold: Fold) -> Flags:
        """The steps of the spells that the fold trains on."""
        return fold.trains(self.events.machine[self.rows], self.events.time[self.rows])
