"""Fitting one forecast, the headline or a kind's: trying each forecaster, then blending and calibrating."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from modewatch.models.chain import Chain
from modewatch.models.forecast import table
from modewatch.models.forecast.age import AgeLaw, age_weights
from modewatch.models.forecast.laws import Blend, Target
from modewatch.models.forecast.trend import time_inputs
from modewatch.models.records import Floats, Ints
from modewatch.models.summary import Validation
from modewatch.models.tracking.means import Signals
from modewatch.offline_training.forecasting.course import Aim, Course
from modewatch.offline_training.forecasting.examples import Examples
from modewatch.offline_training.forecasting.lives import Lives, fit_age_law
from modewatch.offline_training.forecasting.scores import kaplan_meier, paired_gain
from modewatch.offline_training.forecasting.trend.committee import Election, designs, times_alone
from modewatch.offline_training.forecasting.trend.inputs import Inputs
from modewatch.offline_training.forecasting.trend.phase_weights import make_bank, mode_mixtures
from modewatch.offline_training.forecasting.validation.blending import Contest
from modewatch.offline_training.forecasting.validation.folds import Fold, everything
from modewatch.offline_training.forecasting.validation.trials import HeldOut, Trial

_OUTLASTING = 0.1
"""When more than this share of passages outlasts the log, the law's tail is unknown."""
_NEAR = 0.05
"""Where events are also rare, the far future would drown the near one that alerts rest on. So each example
is followed for this share of a life, or with probability 1/x for x times as long (in tests, 1/x²).
Being random, this censoring biases nothing."""
_SCARCE_EVENTS, _RARELY_OBSERVED = 40, 0.3
_LEAST_GAIN = 0.02
"""In nats per observed passage: what the sensors must add, however sure the gain is."""
_LEAST_PHASES_SHARE = 0.15
_LEAST_WHOLE = 0.3
"""Whole lives get a forecast of their own when they hold this share of the observed passages."""


class Phases(NamedTuple):
    """The phases of the whole log and, made only when they are needed, those of each fold."""

    chain: Chain
    of_folds: Callable[[], list[tuple[Chain, Floats]]]
    """Each fold's chain, and its belief at each example."""


class Fitted(NamedTuple):
    blend: Blend
    sensors_help: bool
    validation: Validation


class TargetFit:
    def __init__(self, course: Course, aim: Aim, examples: Examples, signals: Signals | None) -> None:
        self._course, self._aim, self._examples, self._signals = course, aim, examples, signals
        self._by_interval = course.layout.interval is not None
        self._passages = course.passages(examples.row, aim)
        remaining, observed = self._passages.take(examples.natural)
        outlasting = kaplan_meier(remaining, observed, np.quantile(remaining, [0.98]))[0] > _OUTLASTING
        self._reach = max(remaining.max() / course.tick, 1.0) if outlasting else None
        self._bank = make_bank(remaining / course.tick, bool(outlasting))
        self._bank_table = self._bank.table(course.grid)
        self._taught = self._judged = self._passages
        self._rare = bool(outlasting) and (
            self._events < _SCARCE_EVENTS or observed.mean() < _RARELY_OBSERVED
        )
        if self._rare:
            near = max(_NEAR * course.typical_passage, 2 * course.tick)
            stretch = 1 / (1 - np.random.default_rng(course.seed).random(len(examples.row)))
            self._taught = self._passages.within(course.ticks.end_of(near * stretch))
            self._judged = self._passages.within(course.ticks.end_of(near * np.sqrt(stretch)))
        self._scarce = self._events < _SCARCE_EVENTS * (5 if self._rare else 1)
        self._trials = [(rows, self._trial(rows)) for rows in self._situations()]
        self._elections = [self._election(rows, trial) for rows, trial in self._trials]

    def first_score(self) -> float:
        """How well these examples' running means serve the first design."""
        assert self._elections[0]
        committee = self._elections[0].elect(designs(self._scarce, thorough=False)[:1])
        return float(np.log(self._trials[0][1].likelihood(committee.held_out)).mean())

    def fit(self, phases: Phases | None, sensors_help: bool | None = None) -> tuple[Target, Fitted]:
        """The second result is about whole lives, or about all where those are scarce."""
        main = other = self._fit_situation(0, phases, sensors_help)
        if len(self._trials) > 1:
            other = self._fit_situation(1, phases, main.sensors_help)
        whole_log = everything(len(self._course.histories.born))
        target = Target(
            ends=self._aim.ends,
            censors=self._aim.censors,
            reach=self._reach,
            age=self._age_law(whole_log),
            bank=self._bank,
            whole=main.blend,
            partial=other.blend,
            next_interval=self._next_interval(*self._trials[0], whole_log) if self._by_interval else None,
        )
        return target, main

    def _situations(self) -> list[Ints]:
        """The examples of whole lives and then of partial ones, or all together where either is scarce."""
        partial_life, natural = self._examples.outlook.partial, self._examples.natural
        observed = self._passages.observed & natural
        # With several kinds, a late entry's next life is whole but lacks the other kinds' ages.
        whole = ~partial_life & (natural | (len(self._course.model.kinds) > 1))
        situations = [np.flatnonzero(whole), np.flatnonzero(partial_life)]
        testable = all(len(self._trial(rows).tested) > 1 for rows in situations)
        if testable and np.sum(observed & whole) >= _LEAST_WHOLE * np.sum(observed):
            return situations
        return [np.arange(len(natural))]

    def _trial(self, rows: Ints) -> Trial:
        course, examples = self._course, self._examples
        return Trial(
            examples.machine[rows],
            examples.time[rows],
            self._taught.take(rows),
            self._judged.take(rows),
            course.folds,
            course.grid,
            course.ticks,
            self._bank_table,
            self._by_interval,
        )

    def _election(self, rows: Ints, trial: Trial) -> Election | None:
        if self._signals is None:
            return None
        course, outlook = self._course, self._examples.outlook.take(rows)
        times = time_inputs(outlook, self._aim.clock, course.model.clock.step, course.life)
        prepare = partial(Inputs, outlook, times, self._signals)
        return Election(trial, prepare, course.life, self._events, course.seed)

    def _fit_situation(self, index: int, phases: Phases | None, sensors_help: bool | None) -> Fitted:
        """`sensors_help` is None where that is still to be found out."""
        (rows, trial), election, choice = self._trials[index], self._elections[index], self._course.choice
        contest, by_times = Contest(trial), Contest(trial)
        by_age = self._try_age(rows, trial)
        contest.enter("age", by_age)
        by_times.enter("age", by_age)
        committee = None
        if sensors_help is not False:
            contest.enter("chain", self._try_chain(rows, trial))
            if election:
                committee = election.elect(designs(self._scarce, thorough=index == 0 and not self._aim.name))
                contest.enter("trend", committee.held_out)
        if choice == "auto" and election and not sensors_help:
            timed = election.elect([times_alone(self._scarce)])
            by_times.enter("trend", timed.held_out)
            gain, error = paired_gain(contest.best(), by_times.best(), trial.clusters)
            sensors_help = sensors_help is None and gain > max(error, _LEAST_GAIN * trial.observed_share)
            if not sensors_help:
                committee = timed
                contest.enter("trend", timed.held_out)
        # Phases count a life's steps, so they would pass for sensors that help if they came earlier.
        if phases and sensors_help is not False:
            self._enter_phases(contest, rows, trial, phases)
        methods = (by_times if sensors_help is False else contest).methods if choice == "auto" else (choice,)
        # A few events cannot show how badly a sharp forecast may miss.
        shares = contest.shares(methods, doubt=1 / (self._events + 1))
        if committee and not self._rare:
            # The final networks see more lives than a fold's did, which makes them surer. But a spread
            # measured on few lives is too narrow for the next, as with Student's t.
            surety = 1.1 * (self._events + 1) / (self._events + 7)
            committee = committee._replace(confidence=committee.confidence * surety)
        trend = election.fit(committee) if election and committee and "trend" in shares else None
        validation = contest.validation(shares, self._aim.name, self._events, self._course.folding)
        return Fitted(Blend(shares=shares, trend=trend), sensors_help is not False, validation)

    def _enter_phases(self, contest: Contest, rows: Ints, trial: Trial, phases: Phases) -> None:
        belief = self._examples.outlook.phase_belief
        contest.enter("phases", self._try_phases(rows, trial, [(phases.chain, belief)] * len(trial.folds)))
        # Phases that earn little on the data they were fitted to are not worth refitting in each fold.
        if self._course.choice == "phases" or contest.shares().get("phases", 0.0) > _LEAST_PHASES_SHARE:
            contest.enter("phases", self._try_phases(rows, trial, phases.of_folds()))
        else:
            contest.withdraw("phases")

    @property
    def _events(self) -> int:
        return int(self._lives.ended.sum())

    @cached_property
    def _lives(self) -> Lives:
        if not self._by_interval:
            return self._course.histories.lives(self._aim.ends, self._aim.clock)
        rows, time = np.flatnonzero(self._passages.observed), self._examples.time
        stop = time[rows] + self._passages.remaining[rows]
        return Lives(
            self._examples.machine[rows], time[rows], stop, np.zeros(len(rows)), np.ones(len(rows), np.bool_)
        )

    def _age_law(self, fold: Fold) -> AgeLaw:
        lives = self._lives
        if self._by_interval:
            # An interval need not be in the clock's unit, so each is known whole or not at all.
            return fit_age_law(lives.take(lives.start < fold.cut[lives.machine]), (), self._course.ticks)
        return fit_age_law(lives.known_to(fold), self._aim.clock, self._course.ticks)

    def _try_age(self, rows: Ints, trial: Trial) -> HeldOut:
        outlook, tick = self._examples.outlook, self._course.tick
        age = np.zeros(len(rows)) if self._by_interval else outlook.age(self._aim.clock)[rows] / tick
        watched = outlook.watched[rows] / tick
        laws = [self._age_law(fold) for fold in trial.folds]
        weights = [
            age_weights(law.ages, age[t], watched[t]) for law, t in zip(laws, trial.tests, strict=True)
        ]
        return HeldOut(weights, [law.table(trial.grid) for law in laws])

    def _next_interval(self, rows: Ints, trial: Trial, fold: Fold) -> Floats:
        known, outcome = trial.training(fold)
        return mode_mixtures(self._examples.outlook.belief[rows[known]], outcome, trial.bank_likelihoods)

    def _try_chain(self, rows: Ints, trial: Trial) -> HeldOut:
        weights = [self._examples.outlook.belief[rows[tested]] for tested in trial.tests]
        if self._by_interval:
            return HeldOut(
                weights, [self._next_interval(rows, trial, fold) @ self._bank_table for fold in trial.folds]
            )
        return HeldOut(weights, [self._chain_table(self._course.chain_for(fold)) for fold in trial.folds])

    def _try_phases(self, rows: Ints, trial: Trial, folds: list[tuple[Chain, Floats]]) -> HeldOut:
        weights = [belief[rows[tested]] for (_, belief), tested in zip(folds, trial.tests, strict=True)]
        return HeldOut(weights, [self._chain_table(chain) for chain, _ in folds])

    def _chain_table(self, chain: Chain) -> Floats:
        aim, course = self._aim, self._course
        return table.maintenance_table(chain, aim.ends, aim.censors, course.grid / course.pace)
