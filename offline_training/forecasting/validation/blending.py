"""Sharing a forecast among forecasters by how they fared on held-out data, and checking the result."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import LinearConstraint, minimize

from modewatch.models.forecast import table
from modewatch.models.forecast.laws import Method
from modewatch.models.records import Floats
from modewatch.models.summary import PassageCurve, Validation
from modewatch.offline_training.forecasting.validation.scores import kaplan_meier
from modewatch.offline_training.forecasting.validation.trials import HeldOut, Trial
from modewatch.offline_training.histories.passages import Passages

_LEAST_SHARE = 0.02
_LEVELS = np.array([0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95])
_CURVE_POINTS = 40


class BlendFitter:
    """Finds the forecasters' shares from their held-out forecasts of one trial."""

    def __init__(self, trial: Trial, held_out: Mapping[Method, HeldOut]) -> None:
        self._trial, self._held_out = trial, held_out
        self._likelihoods = {method: trial.likelihood(forecasts) for method, forecasts in held_out.items()}

    def shares(self, doubt: float = 0.0) -> dict[Method, float]:
        """The shares under which the outcomes were most likely, without those too small to matter.

        `doubt` is a share that goes to age alone whatever the outcomes say.
        """
        methods = list(self._held_out)
        shares = _likeliest_shares(np.column_stack([self._likelihoods[method] for method in methods]))
        if "age" in methods:
            shares *= 1 - doubt
            shares[methods.index("age")] += doubt
        total = float(shares[shares >= _LEAST_SHARE].sum())
        return {
            m: share / total
            for m, share in zip(methods, shares.tolist(), strict=True)
            if share >= _LEAST_SHARE
        }

    def best(self) -> Floats:
        """The likelihood of each outcome under the best blend of all."""
        return self._blended(self.shares())

    def _blended(self, shares: Mapping[Method, float]) -> Floats:
        """The likelihood of each outcome under a blend."""
        blended: Floats = np.sum(
            [share * self._likelihoods[method] for method, share in shares.items()], axis=0
        )
        return blended

    def validation(
        self, shares: Mapping[Method, float], kind: str | None, events: int, folds: str
    ) -> Validation:
        trial = self._trial
        curves = [np.zeros((len(rows), len(trial.grid))) for rows in trial.tests]
        for method, share in shares.items():
            for weights, passage_table, curve in zip(*self._held_out[method], curves, strict=True):
                table.mix(weights, np.ascontiguousarray(passage_table), share, curve)
        survival = np.concatenate(curves)
        scored = [*self._likelihoods.items(), ("blend", self._blended(shares))]
        return Validation(
            kind=kind,
            events=events,
            folds=folds,
            scores={name: -float(np.log(values).mean()) for name, values in scored},
            calibration=_calibration(trial, survival),
            passage=passage_curve(trial.passages.take(trial.tested), trial.grid * trial.ticks.size, survival),
        )


def _likeliest_shares(likelihoods: Floats) -> Floats:
    """EM would barely leave equal shares where events are rare, since most rows then tell nothing."""
    count = likelihoods.shape[1]
    scale = max(float(np.var(np.log(likelihoods), axis=1).sum()), 1.0)

    def loss(shares: Floats) -> tuple[float, Floats]:
        blended = likelihoods @ shares
        return -float(np.log(blended).sum()) / scale, -(1 / blended) @ likelihoods / scale

    whole = LinearConstraint(np.ones(count), 1, 1)
    equal = np.full(count, 1 / count)
    shares: Floats = minimize(
        loss, equal, jac=True, method="SLSQP", bounds=[(1e-6, 1)] * count, constraints=whole, tol=1e-8
    ).x
    return shares


def _calibration(trial: Trial, survival: Floats) -> tuple[tuple[float, float], ...]:
    """How often passages ended below each quantile, as far as censoring lets that be seen.

    A passage's place in its own forecast is uniform when forecasts are calibrated. The places of censored
    passages are censored too, so Kaplan-Meier estimates their law.
    """
    outcome, points = trial.outcome[trial.tested], len(trial.grid)
    padded = np.column_stack([np.ones(len(survival)), survival])
    rows, cell, observed = np.arange(len(outcome)), outcome % points, outcome < points
    within = np.where(observed, np.random.default_rng(0).random(len(rows)), 1.0)
    places = 1 - (padded[rows, cell] * (1 - within) + padded[rows, cell + 1] * within)
    levels = _LEVELS[np.quantile(places, 0.99) >= _LEVELS]
    return tuple(zip(levels.tolist(), (1 - kaplan_meier(places, observed, levels)).tolist(), strict=True))


def passage_curve(passages: Passages, times: Floats, survival: Floats) -> PassageCurve:
    """Compare what happened with the mean of forecast curves over `times`."""
    shown = np.linspace(0, max(float(np.quantile(passages.remaining, 0.99)), times[1]), _CURVE_POINTS)
    return PassageCurve(
        times=tuple(shown),
        observed=tuple(kaplan_meier(*passages, shown)),
        modelled=tuple(np.interp(shown, times, survival.mean(axis=0))),
    )
