"""How far machines stray from the path, set so that held-out lives are forecast best."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize

from modewatch.models.forecast.guesses import Guesses, Scatter
from modewatch.models.records import Flags, Floats
from modewatch.offline_training.forecasting.degradation.path import Path
from modewatch.offline_training.forecasting.settings import PATH, VALIDATION
from modewatch.offline_training.forecasting.validation.scores import LEAST_LIKELIHOOD

_DOUBT = Scatter(noise=0.5, wander=1, memory=1, start=1, end=1, astray=2, lives=0.3, habit=1.5, future=0.7)
"""How far the logarithm of each may be from its usual value."""


class Tested(NamedTuple):
    """Held-out moments of one fold, with the guesses from its other lives."""

    guesses: Guesses
    means: Floats
    """(M, ROWS) of the health index."""
    steps: Floats
    partial: Flags
    earlier: Floats
    lower: Floats
    upper: Floats
    """The remaining time was above `lower` steps, and at most `upper`."""


def usual_scatter(path: Path, lives: int) -> Scatter:
    """What is believed before any life has been held out."""
    logs, unseen = np.log(path.lengths), PATH.level_spread / np.sqrt(max(lives, 1))
    # The next life differs from the typical one, which is itself known only as well as these show it.
    variance = (np.sum((logs - logs.mean()) ** 2) + 2 * PATH.life_spread**2) / len(logs)
    return Scatter(
        noise=path.noise,
        wander=0.4 * path.error,
        memory=0.3,
        start=np.hypot(2 * path.error, unseen),
        end=np.hypot(path.error, unseen / 2),
        astray=0.1,
        lives=np.sqrt(variance),
        habit=0.25,
        future=0.12,
    )


def fit_scatter(usual: Scatter, folds: Sequence[Tested], lives: int) -> Scatter:
    names = list(Scatter.model_fields)
    centres, doubts = (np.array([getattr(record, name) for name in names]) for record in (usual, _DOUBT))
    weight = VALIDATION.outcomes_per_life * lives / max(sum(len(fold.steps) for fold in folds), 1)

    def scatter(shifts: Floats) -> Scatter:
        return Scatter(**dict(zip(names, (centres * np.exp(doubts * shifts)).tolist(), strict=True)))

    def loss(shifts: Floats) -> float:
        tried, total = scatter(shifts), float(shifts @ shifts) / 2
        for fold in folds:
            weights = (
                fold.guesses.weigh(tried)
                .posterior(fold.means, fold.steps, fold.partial, fold.earlier)
                .weights
            )
            chances = fold.guesses.table(fold.lower, tried) - fold.guesses.table(fold.upper, tried)
            total -= weight * np.log(np.einsum("ml,lm->m", weights, chances) + LEAST_LIKELIHOOD).sum()
        return total / max(lives, 1)

    options = {"maxfun": 80, "eps": 1e-3, "ftol": 1e-3}
    bounds = [(-4, 4)] * len(names)
    return scatter(minimize(loss, np.zeros(len(names)), method="L-BFGS-B", bounds=bounds, options=options).x)
