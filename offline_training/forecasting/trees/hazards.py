"""From the trees' held-out scores to hazards: a Poisson regression for each period ahead."""

import numpy as np
from scipy.optimize import minimize_scalar

from modewatch.models.forecast.trees import ScoreLaw, spent
from modewatch.models.records import Flags, Floats
from modewatch.offline_training.forecasting.settings import TREES


def fit_score_law(scores: Floats, ticks: Floats, observed: Flags, near: float) -> ScoreLaw:
    """`ticks` are the whole ticks that each passage lasted, and `near` those that the scores speak of."""
    lowest, highest = np.quantile(scores, [0.001, 0.9995]) + np.array([0.0, 1e-6])
    scores, lasted = scores.clip(lowest, highest), ticks + 0.5 + 0.5 * ~observed
    starts = np.unique(np.append(0, np.ceil(near * TREES.period_growth ** np.arange(-2.0, 3.0))))
    starts = starts[starts < np.quantile(lasted, 0.95)]
    periods, fits = np.searchsorted(starts, ticks, side="right") - 1, []
    for period, exposure in enumerate(spent(starts, lasted).T):
        fits.append(_regress(scores - highest, exposure, observed & (periods == period)))
    levels, slopes = np.array(fits).T
    return ScoreLaw(
        starts=starts, levels=levels - slopes * highest, slopes=slopes, lowest=lowest, highest=highest
    )


def _regress(scores: Floats, exposure: Floats, ended: Flags) -> tuple[float, float]:
    """The level, and a slope that is never negative, so that a worse score never means a lower risk."""
    count, total = ended.sum() + 0.5, scores[ended].sum() + 0.5 * np.average(scores, weights=exposure)

    def level(slope: float) -> float:
        return float(np.log(count / (exposure @ np.exp(slope * scores))))

    best = minimize_scalar(
        lambda slope: -count * level(slope) - slope * total, bounds=(0, 2), method="bounded"
    )
    return level(best.x), float(best.x)
