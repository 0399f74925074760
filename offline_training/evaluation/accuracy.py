"""How near, how sharp and how honest one target's forecasts were, beside those from age alone."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from modewatch.models.records import Floats
from modewatch.models.tracking.forecaster import Forecast
from modewatch.offline_training.evaluation.censoring import Censoring, HorizonOutcome
from modewatch.offline_training.evaluation.resampling import Compared, Figure, Resampler

RESOLVED = 0.95
"""Overall figures need the events seen to stand for this share of the rows, or they favour short lives."""
_MISS_RATE = 0.1
_RISK_EDGES = (0.0, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9, 1.0)


@dataclass(frozen=True)
class Band:
    """The rows whose event came more than `start` and at most `stop` later. A start of 0 is included."""

    start: float
    stop: float | None
    rows: int
    stated: float
    """The share of them for which the model gave a mean and a 90% interval."""
    rmse: Compared
    """Of the mean."""
    mae: Compared
    """Of the median."""
    coverage: Compared
    width: Compared
    interval_score: Compared


@dataclass(frozen=True)
class RiskBin:
    start: float
    stop: float
    rows: int
    forecast: float
    observed: Figure


@dataclass(frozen=True)
class Risks:
    """Of an event within the horizon."""

    horizon: float
    observed: Figure
    forecast: Compared
    brier: Compared
    auc: Compared
    capped_rmse: Compared
    calibration: tuple[RiskBin, ...]
    age_calibration: tuple[RiskBin, ...]


def interval_score(low: Floats, high: Floats, truth: Floats) -> Floats:
    """The 90% interval's width, plus 20 times the distance by which it missed."""
    score: Floats = high - low + 2 / _MISS_RATE * (np.maximum(low - truth, 0) + np.maximum(truth - high, 0))
    return score


def covers(low: Floats, high: Floats, truth: Floats) -> Floats:
    """1, 0, or NaN where an end is missing. An end that differs from the truth by rounding alone holds it."""
    slack = 1e-6 * np.abs(truth) + 1e-9
    return np.where(np.isnan(low + high), np.nan, (low - slack <= truth) & (truth <= high + slack))


def score_band(
    resampler: Resampler,
    forecasts: tuple[Forecast, Forecast],
    truth: Floats,
    weights: Floats,
    start: float = 0.0,
    stop: float | None = None,
) -> Band | None:
    """Score the model's and age's forecasts. Rows with no event have no weight. None for an empty band."""
    inside = (weights > 0) & ((truth > start) | (start == 0)) & (stop is None or truth <= stop)
    if not inside.any():
        return None
    weights, (model, age) = weights * inside, forecasts
    return Band(
        start=start,
        stop=stop,
        rows=int(inside.sum()),
        stated=float(np.mean(~np.isnan(model.mean + model.p95)[inside])),
        rmse=resampler.compare((model.mean - truth) ** 2, (age.mean - truth) ** 2, weights, 0.5),
        mae=resampler.compare(np.abs(model.p50 - truth), np.abs(age.p50 - truth), weights),
        coverage=resampler.compare(
            covers(model.p05, model.p95, truth), covers(age.p05, age.p95, truth), weights
        ),
        width=resampler.compare(model.p95 - model.p05, age.p95 - age.p05, weights),
        interval_score=resampler.compare(
            interval_score(model.p05, model.p95, truth), interval_score(age.p05, age.p95, truth), weights
        ),
    )


def distances(truth: Floats, tick: float) -> list[tuple[float, float | None]]:
    """Bands of distance from the event, around a round number of ticks near the median."""
    middle = max(float(f"{np.median(truth) / tick:.1g}"), 4.0) * tick
    edges = [0.0, middle / 4, middle / 2, middle, 2 * middle]
    return [*pairwise(edges), (edges[-1], None)]


def score_risks(
    resampler: Resampler,
    forecasts: tuple[Forecast, Forecast],
    censoring: Censoring,
    horizon: float,
    tick: float,
) -> Risks:
    """`censoring` counts in ticks, and the forecasts' first horizon is `horizon`."""
    outcome = happened, weights = censoring.outcome(round(horizon / tick, 6))
    capped = np.minimum(censoring.passages.remaining * tick, horizon)
    model, age = (forecast.risk[:, 0] for forecast in forecasts)
    model_error, age_error = (forecast.capped[:, 0] - capped for forecast in forecasts)
    model_auc, age_auc = (resampler.auc(risk, happened, weights > 0) for risk in (model, age))
    return Risks(
        horizon=horizon,
        observed=Figure.of(resampler.mean(happened.astype(float), weights)),
        forecast=resampler.compare(model, age, weights),
        brier=resampler.compare((model - happened) ** 2, (age - happened) ** 2, weights),
        auc=Compared(Figure.of(model_auc), Figure.of(age_auc), Figure.of(model_auc - age_auc)),
        capped_rmse=resampler.compare(model_error**2, age_error**2, weights, 0.5),
        calibration=calibration(resampler, model, outcome),
        age_calibration=calibration(resampler, age, outcome),
    )


def calibration(resampler: Resampler, risk: Floats, outcome: HorizonOutcome) -> tuple[RiskBin, ...]:
    """For bins of forecast risk: its mean, and how often the event came."""
    place = np.searchsorted(_RISK_EDGES[1:-1], risk, side="right")
    bins = []
    for index, (start, stop) in enumerate(pairwise(_RISK_EDGES)):
        weights = outcome.weight * (place == index)
        if rows := int(np.count_nonzero(weights)):
            observed = Figure.of(resampler.mean(outcome.happened.astype(float), weights))
            if observed.value in (0.0, 1.0):
                # Resampling outcomes that are all alike would claim a certainty that they cannot give.
                observed = Figure(observed.value, None, None)
            bins.append(RiskBin(start, stop, rows, float(np.average(risk, weights=weights)), observed))
    return tuple(bins)
