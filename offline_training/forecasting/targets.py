"""Fitting one forecast, the headline or a kind's: trying each forecaster, then blending and calibrating."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from modewatch.models.chain import Chain
from modewatch.models.compiled import in_parallel
from modewatch.models.forecast import table
from modewatch.models.forecast.age import AgeLaw, age_weights
from modewatch.models.forecast.laws import Blend, Method, Target
from modewatch.models.records import Floats, Ints
from modewatch.models.summary import Validation
from modewatch.offline_training.forecasting.course import Aim, Course
from modewatch.offline_training.forecasting.examples import Examples
from modewatch.offline_training.forecasting.lives import Lives, fit_age_law
from modewatch.offline_training.forecasting.scores import kaplan_meier, paired_gain
from modewatch.offline_training.forecasting.trend import designs
from modewatch.offline_training.forecasting.trend.inputs import Design, Inputs, make_bank, mode_mixtures
from modewatch.offline_training.forecasting.validation import blending
from modewatch.offline_training.forecasting.validation.folds import Fold, everything
from modewatch.offline_training.forecasting.validation.trials import HeldOut, Trial

ENSEMBLE = 4
_OUTLASTING = 0.1
"""When more than this share of passages outlasts the log, the law's tail is unknown."""
_LEAST_WHOLE = 0.3
"""Whole lives get a forecast of their own when they hold this share of the observed passages."""


class Phases(NamedTuple):
    """The phases of the whole log and, made only when they are needed, those of each fold."""

    chain: Chain
    for_fold: Callable[[int], tuple[Chain, Floats]]
    """The fold's chain, and its belief at each example."""


class Fitted(NamedTuple):
    blend: Blend
    design: Design | None
    validation: Validation
    sensors_help: bool


class TargetFit:
    def __init__(self, course: Course, aim: Aim, examples: Examples) -> None:
        self._course, self._aim, self._examples = course, aim, examples
        self._by_interval = course.model.layout.interval is not None
        self.passages = course.passages(examples.row, aim)
        remaining, observed = self.passages.take(examples.natural)
        outlasting = kaplan_meier(remaining, observed, np.quantile(remaining, [0.98]))[0] > _OUTLASTING
        self._reach = max(remaining.max() / course.tick, 1.0) if outlasting else None
        self._bank = make_bank(remaining / course.tick, bool(outlasting))
        self._bank_table = self._bank.table(course.grid)

    @cached_property
    def situations(self) -> list[Ints]:
        """The examples of whole lives and then of partial ones, or all together where either is scarce."""
        partial_life, natural = self._examples.outlook.partial, self._examples.natural
        observed = self.passages.observed & natural
        whole = ~partial_life & (natural | (len(self._course.model.kinds) > 1))
        if np.sum(observed & whole) < _LEAST_WHOLE * np.sum(observed) or not partial_life.any():
            return [np.arange(len(natural))]
        return [np.flatnonzero(whole), np.flatnonzero(partial_life)]

    def trial(self, rows: Ints) -> Trial:
        course, examples = self._course, self._examples
        return Trial(
            examples.machine[rows],
            examples.time[rows],
            self.passages.take(rows),
            course.folds,
            course.grid,
            course.tick,
            self._bank_table,
            self._by_interval,
        )

    def inputs(self, rows: Ints) -> Callable[[Design], Inputs]:
        model = self._course.model
        return partial(
            Inputs, self._examples.outlook.take(rows), model.hmm.modes, model.clock.step, self._course.life
        )

    def first_score(self) -> float:
        """How well these examples' running means serve the first design."""
        rows = self.situations[0]
        design = designs.first_design(len(rows))
        return designs.attempt(self.trial(rows), self.inputs(rows), design, self._course.seed).score

    def fit(self, phases: Phases | None, design: Design | None) -> tuple[Target, Fitted]:
        """With a design, the search starts from it. The second result is about the main situation."""
        fits: list[Fitted] = []
        for rows in self.situations:
            fits.append(self._fit_situation(rows, phases, fits[0].design if fits else design, bool(fits)))
        whole_log = everything(len(self._course.histories.born))
        target = Target(
            ends=self._aim.ends,
            censors=self._aim.censors,
            reach=self._reach,
            age=self._age_law(whole_log),
            bank=self._bank,
            whole=fits[0].blend,
            partial=fits[-1].blend,
            next_interval=self._next_interval(self.situations[0], whole_log) if self._by_interval else None,
        )
        return target, fits[0]

    def _fit_situation(
        self, rows: Ints, phases: Phases | None, design: Design | None, settled: bool
    ) -> Fitted:
        course, trial, choice = self._course, self.trial(rows), self._course.choice
        held_out = {"age": self._try_age(trial, rows), "chain": self._try_chain(trial, rows)}
        likelihoods: dict[Method, Floats] = {m: trial.likelihood(held_out[m]) for m in ("age", "chain")}
        tried, sensors_help = None, True
        if choice in ("auto", "trend"):
            prepare = self.inputs(rows)
            first = design or designs.first_design(len(rows))
            tried = designs.search(
                trial, prepare, [first] if settled else designs.alternatives(first), course.seed
            )
            likelihoods["trend"] = tried.likelihood
            if choice == "auto" and not settled:
                timed = designs.attempt(trial, prepare, designs.times_only(len(rows)), course.seed)
                without: dict[Method, Floats] = {"age": likelihoods["age"], "trend": timed.likelihood}
                gain, error = paired_gain(_blended(likelihoods), _blended(without), trial.clusters)
                sensors_help = gain > error
                tried = tried if sensors_help else timed
            held_out["trend"], likelihoods["trend"] = tried.held_out, tried.likelihood
            sensors_help = bool(tried.design.means)
        if phases and sensors_help:
            # Phases that earn no share on the data they were fitted to will earn none on other data.
            fitted = self._try_phases(
                trial, rows, lambda _: (phases.chain, self._examples.outlook.phase_belief)
            )
            if choice == "phases" or "phases" in blending.choose_shares(
                {**likelihoods, "phases": trial.likelihood(fitted)}
            ):
                held_out["phases"] = self._try_phases(trial, rows, phases.for_fold)
                likelihoods["phases"] = trial.likelihood(held_out["phases"])
        allowed = [
            m for m in likelihoods if choice == m or (choice == "auto" and (sensors_help or m != "chain"))
        ]
        shares = blending.choose_shares({method: likelihoods[method] for method in allowed})
        trend = None
        if tried and "trend" in shares:
            seeds = [course.seed + 100 + member for member in range(ENSEMBLE)]
            members = in_parallel(
                lambda seed: tried.inputs.fit(
                    np.arange(len(rows)), trial.outcome, trial.bank_likelihoods, seed
                ),
                seeds,
            )
            trend = tried.inputs.combine(members, tried.confidence)
        survival = blending.held_out_survival(trial, held_out, shares)
        scores: dict[str, Floats] = {
            **likelihoods,
            "blend": sum(s * likelihoods[m] for m, s in shares.items()),
        }
        validation = Validation(
            kind=self._aim.name,
            events=int(self._lives.ended.sum()),
            folds=course.folding,
            scores={name: -float(np.log(values).mean()) for name, values in scores.items()},
            calibration=blending.calibration(trial, survival),
            passage=blending.passage_curve(
                trial.passages.take(trial.tested), course.grid * course.tick, survival
            ),
        )
        return Fitted(Blend(shares=shares, trend=trend), tried and tried.design, validation, sensors_help)

    @cached_property
    def _lives(self) -> Lives:
        if not self._by_interval:
            return self._course.histories.lives(self._aim.ends, self._aim.clock)
        rows, time = np.flatnonzero(self.passages.observed), self._examples.time
        stop = time[rows] + self.passages.remaining[rows]
        return Lives(
            self._examples.machine[rows], time[rows], stop, np.zeros(len(rows)), np.ones(len(rows), np.bool_)
        )

    def _age_law(self, fold: Fold) -> AgeLaw:
        return fit_age_law(self._lives.known_to(fold), self._aim.clock, self._course.tick)

    def _try_age(self, trial: Trial, rows: Ints) -> HeldOut:
        outlook, tick = self._examples.outlook, self._course.tick
        age = np.zeros(len(rows)) if self._by_interval else outlook.age(self._aim.clock)[rows] / tick
        watched = outlook.watched[rows] / tick
        laws = [self._age_law(fold) for fold in trial.folds]
        weights = [
            age_weights(law.ages, age[t], watched[t]) for law, t in zip(laws, trial.tests, strict=True)
        ]
        return HeldOut(weights, [law.table(trial.grid) for law in laws])

    def _next_interval(self, rows: Ints, fold: Fold) -> Floats:
        trial = self.trial(rows)
        known, outcome = trial.training(fold)
        return mode_mixtures(self._examples.outlook.belief[rows[known]], outcome, trial.bank_likelihoods)

    def _try_chain(self, trial: Trial, rows: Ints) -> HeldOut:
        weights = [self._examples.outlook.belief[rows[tested]] for tested in trial.tests]
        if self._by_interval:
            return HeldOut(
                weights, [self._next_interval(rows, fold) @ self._bank_table for fold in trial.folds]
            )
        return HeldOut(weights, [self._chain_table(self._course.chain_for(fold)) for fold in trial.folds])

    def _try_phases(
        self, trial: Trial, rows: Ints, for_fold: Callable[[int], tuple[Chain, Floats]]
    ) -> HeldOut:
        folds = [for_fold(index) for index in range(len(trial.folds))]
        weights = [belief[rows[tested]] for (_, belief), tested in zip(folds, trial.tests, strict=True)]
        return HeldOut(weights, [self._chain_table(chain) for chain, _ in folds])

    def _chain_table(self, chain: Chain) -> Floats:
        return table.maintenance_table(
            chain, self._aim.ends, self._aim.censors, self._course.grid / self._course.pace
        )


def _blended(likelihoods: dict[Method, Floats]) -> Floats:
    shares = blending.choose_shares(likelihoods)
    blended: Floats = np.sum([share * likelihoods[method] for method, share in shares.items()], axis=0)
    return blended
