"""The one tracker, behind `predict`, `evaluate`, `serve` and the fitting of forecasters."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from modewatch.models.chain import Chain
from modewatch.models.hmm.emissions import Emissions
from modewatch.models.model_file import Model
from modewatch.models.records import Flags, Floats, Ints
from modewatch.models.schema.events import Events
from modewatch.models.sensors import Encoder
from modewatch.models.tracking import watching
from modewatch.models.tracking.filtering import Filter
from modewatch.models.tracking.means import ROWS, Means, RunningMeans, Signals
from modewatch.models.tracking.outlook import Outlook
from modewatch.models.tracking.steps import Stepper, Steps

MOST_DRIVERS = 3
_DRIVER_SHARE = 0.2
"""A sensor is named when its evidence for the new mode is at least this share of the strongest sensor's."""
_BATCH = 4096
"""Small enough that a batch's outlook stays in the processor's cache."""
_FIRST_STEPS = 2
"""Readings that begin within this many steps of a renewal have seen the whole life."""


class Change(NamedTuple):
    """A confirmed change of mode."""

    event: int
    before: int
    after: int
    drivers: tuple[str, ...]
    """The sensors that speak most for the new mode against the old, strongest first."""


class Tracked(NamedTuple):
    verdict: Ints
    """(N,) a `Verdict` for each event."""
    changes: list[Change]
    log_likelihood: Floats
    """(N,) what each event added to log P(readings), with the readings in their own units."""
    read: Ints
    """(M,) the events that brought a reading."""
    outlook: Outlook | None
    """If asked for, one row for each of `read`. It does not see a mark on the same event."""


class _Moment(NamedTuple):
    encoded: Floats
    watched: watching.Watched
    outlook: Outlook


class Tracker:
    """A fleet's state, one fixed-size row of `states` per machine.

    The same events in the same order give the same results, however they are split into batches.
    `starts_new` says that each machine was new at its first reading. `signals` and `phases` stand in for
    the forecasts' own while those are being fitted.
    """

    def __init__(
        self,
        model: Model,
        *,
        starts_new: bool = False,
        signals: Signals | None = None,
        phases: Chain | None = None,
    ) -> None:
        self.model = model
        self._starts_new = starts_new
        self._stepper = Stepper(model.layout, model.clock)
        self._encoder = Encoder(model.sensors)
        self._emissions = Emissions(model.hmm)
        self._renewing = sum(1 << index for index, kind in enumerate(model.kinds) if kind.renews)
        self._modes = Filter(model.chain, model.clock.gaps_advance, self._stepper.width + watching.WIDTH)
        width = self._modes.end
        if model.forecasts:
            signals, phases = model.forecasts.signals, model.forecasts.phases
        self._phases = Filter(phases, model.clock.gaps_advance, width) if phases else None
        width = self._phases.end if self._phases else width
        self._averages = signals is not None
        self._means = RunningMeans(signals or _no_signals(), width)
        self.states: Floats = np.empty((0, self._means.end))

    def reserve(self, slots: int) -> None:
        """Make room for at least this many machines. New slots hold no history."""
        held, width = self.states.shape
        if slots > held:
            states = np.empty((max(slots, held + held // 4), width))
            states[:held], states[held:] = self.states, np.nan
            self.states = states

    def clear(self, slots: Ints | slice | int) -> None:
        self.states[slots] = np.nan

    def advance(self, events: Events, *, outlook: bool = False, changes: bool = True) -> Tracked:
        """Take in events in the order of their arrival; `events.machine` holds their slots."""
        if events.values.shape != (len(events.time), len(self.model.layout.columns)):
            raise ValueError("the events need one value for each of the model's columns")
        self.reserve(int(events.machine.max(initial=-1)) + 1)
        verdict, steps = self._stepper.advance(self.states, events)
        moment = self._step(self.states, steps, outlook)
        log_likelihood = np.zeros(len(verdict))
        log_likelihood[steps.event] = moment.watched.gain
        found = self._changes(steps, moment) if changes else []
        return Tracked(verdict, found, log_likelihood, steps.event, moment.outlook if outlook else None)

    def follow(
        self, events: Events, columns: Ints | None = None, *, outlook: bool = False, changes: bool = False
    ) -> Iterator[tuple[Ints, Tracked]]:
        """Advance through any number of events in bounded memory, yielding each batch's rows and results.

        `columns` picks the model's columns from events that have more.
        """
        for start in range(0, len(events.time), _BATCH):
            batch = events.take(slice(start, start + _BATCH))
            if columns is not None:
                batch = batch._replace(values=batch.values.take(columns, axis=1))
            yield start + np.arange(len(batch.time)), self.advance(batch, outlook=outlook, changes=changes)

    def outlook(self, slots: Ints) -> Outlook:
        """These machines as they are now, after any maintenance that followed their last reading."""
        states = self.states.take(slots, axis=0)
        confirmed = watching.confirmed_modes(states, self._stepper.width)
        outlook = self._step(states, self._stepper.present(states), True).outlook
        return outlook._replace(confirmed_mode=confirmed)

    def _step(self, states: Floats, steps: Steps, with_means: bool) -> _Moment:
        model = self.model
        encoded = self._encoder.encode(steps.readings)
        emissions = self._emissions.log_likelihoods(encoded)
        born = self._born(steps)
        new = steps.first & (steps.time - born <= _FIRST_STEPS * model.clock.step)
        # Readings since a late mark have already told the mode filter what that maintenance did.
        belief, evidence = self._modes.advance(states, steps, steps.marks & ~steps.late_marks, new, emissions)
        phase_belief = np.empty((len(belief), 0))
        if self._phases:
            phase_belief, _ = self._phases.advance(states, steps, steps.marks, new, emissions)
        watched = watching.watch(
            states,
            self._stepper.width,
            steps,
            belief,
            evidence + self._encoder.log_jacobian(steps.readings),
            watching.surprising(encoded, evidence, model.surprise.costs, model.surprise.allowance),
            model.confirmation.probability,
            model.confirmation.steps,
        )
        means = self._average(states, steps, new, belief, with_means)
        outlook = Outlook(
            time=steps.time,
            last_reading=steps.last_reading,
            first_reading=steps.first_reading,
            born=born,
            last_maintenance=steps.last_maintenance,
            belief=belief,
            phase_belief=phase_belief,
            confirmed_mode=watched.confirmed,
            surprise=watched.surprise,
            means=means.values,
            steps=means.steps,
            partial=means.partial,
        )
        return _Moment(encoded, watched, outlook)

    def _born(self, steps: Steps) -> Floats:
        if self.model.clock.origin is not None:
            return np.full(len(steps.time), self.model.clock.origin)
        return steps.first_reading if self._starts_new else np.full(len(steps.time), np.nan)

    def _average(self, states: Floats, steps: Steps, new: Flags, belief: Floats, wanted: bool) -> Means:
        restarts = np.zeros(len(new), np.int64)
        rows = np.flatnonzero(steps.first | (steps.marks & self._renewing != 0))
        if len(rows):
            renewed = steps.marks[rows] & self._renewing != 0
            seen = ~steps.first[rows] & (steps.late_marks[rows] & self._renewing == 0)
            renewals = steps.last_maintenance[rows][:, [kind.renews for kind in self.model.kinds]]
            since = steps.time[rows] - np.fmax.reduce(renewals, axis=1, initial=-np.inf)
            whole = new[rows] | renewed & (seen | (since <= _FIRST_STEPS * self.model.clock.step))
            whole |= self.model.layout.interval is not None or not self.model.kinds
            restarts[rows] = np.where(whole, 1, -1)
        if self._averages:
            return self._means.advance(states, steps, restarts, belief, wanted)
        means = self._means.advance(states, steps, restarts, np.empty((len(new), 0)), False)
        return means._replace(values=np.empty((len(new), ROWS, 0)))

    def _changes(self, steps: Steps, moment: _Moment) -> list[Change]:
        rows = np.flatnonzero(moment.watched.left >= 0)
        if not len(rows):
            return []
        before, after = moment.watched.left[rows], moment.watched.confirmed[rows]
        count = len(self.model.sensors)
        alone = np.where(np.eye(count, dtype=np.bool_), moment.encoded[rows][:, None, :], np.nan)
        likelihoods = self._emissions.log_likelihoods(alone.reshape(-1, count)).reshape(len(rows), count, -1)
        each = np.arange(len(rows))
        support = likelihoods[each, :, after] - likelihoods[each, :, before]
        ranked = np.argsort(-support, axis=1, kind="stable")[:, :MOST_DRIVERS]
        strength = np.take_along_axis(support, ranked, axis=1)
        named = np.maximum(1, (strength > _DRIVER_SHARE * np.abs(strength[:, :1])).sum(axis=1))
        names = [sensor.name for sensor in self.model.sensors]
        columns = (steps.event[rows], before, after, ranked, named)
        return [
            Change(event, left, entered, tuple(names[sensor] for sensor in sensors[:shown]))
            for event, left, entered, sensors, shown in zip(*(c.tolist() for c in columns), strict=True)
        ]


def _no_signals() -> Signals:
    """Means of nothing, which still count a life's steps and know whether its start was seen."""
    nothing = np.empty((0, 0))
    return Signals.model_construct(
        signals=(), centres=nothing, spreads=nothing, limits=np.empty((2, 0)), spans=(1, 1, 1), baseline=1.0
    )
