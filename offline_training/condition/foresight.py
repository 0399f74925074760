"""How well a chain's states foretell maintenance, and which of them are wear."""

import numpy as np

from modewatch.models.model_file import Model
from modewatch.models.records import Flags, Floats
from modewatch.offline_training.condition.data import ConditionData

_FAR_LIKELIER = 2.5
_COMMON = 0.1
_SURE = 0.95
_IN_TIME = 0.95
"""The share of the steps within the warning horizon that the stages of wear should hold."""


class Foresight:
    """Each method takes P(state | readings so far), (N, states)."""

    def __init__(self, data: ConditionData, model: Model, life: float) -> None:
        """`life` is in steps. The horizons are half of it, then the warning and the critical one."""
        horizons = (life / 2 * model.clock.step, model.horizons.warning, model.horizons.critical)
        self._life = data.life
        self._soon = np.array([data.within(horizon) for horizon in horizons])
        self._known = self._soon | (data.passages.remaining > np.array(horizons)[:, None])
        self._usual = (self._soon.sum(axis=1) + 1e-9) / (self._known.sum(axis=1) + 1e-9)

    def score(self, belief: Floats, trained: Flags, tested: Flags) -> Floats:
        """For each life, the log-likelihood of whether maintenance followed its steps within each horizon."""
        chances = np.clip(self._risks(belief, trained) @ belief.T, 1e-4, 1 - 1e-4)
        scores = np.log(np.where(self._soon, chances, 1 - chances)) * (self._known & tested)
        return np.bincount(self._life, scores.sum(axis=0)).astype(np.float64)

    def wears(self, belief: Floats) -> Flags:
        """The states where maintenance is nearer than usual, and far nearer than in the safest common one.

        Where that holds only over half a life, it must be nearly sure, or be needed to warn in time.
        """
        shares, risks = belief.mean(axis=0), self._risks(belief, np.ones(len(belief), np.bool_))
        safest = risks[:, shares >= min(_COMMON, shares.max())].min(axis=1)
        nearer = risks >= np.maximum(self._usual, _FAR_LIKELIER * safest)[:, None]
        nearer[:, 0] = False
        wears: Flags = nearer[1] | nearer[2]
        warned = belief[self._soon[1]].sum(axis=0)
        for state in np.argsort(-risks[0], kind="stable"):
            wears[state] |= nearer[0, state] and (
                risks[0, state] >= _SURE or warned[wears].sum() < _IN_TIME * warned.sum()
            )
        return wears

    def _risks(self, belief: Floats, rows: Flags) -> Floats:
        """(horizons, states) the chance of maintenance, as these steps show it."""
        risks: Floats = ((self._soon & rows) @ belief + self._usual[:, None]) / (
            (self._known & rows) @ belief + 1
        )
        return risks


def first_as_good(scores: list[Floats]) -> int:
    """Of designs from the plainest on, the first within two standard errors of the best, paired by life."""
    losses = max(scores, key=np.sum) - np.array(scores)
    return int(np.argmax(losses.sum(axis=1) <= 2 * losses.std(axis=1) * np.sqrt(losses.shape[1])))
