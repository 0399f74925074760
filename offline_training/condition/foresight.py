"""How well a chain's states foretell maintenance, and which of them are wear."""

import numpy as np

from modewatch.models.condition.judging import WORN
from modewatch.models.model_file import Model
from modewatch.models.records import Flags, Floats, Ints
from modewatch.offline_training.condition.data import ConditionData

_FAR_LIKELIER = 2.5
_COMMON = 0.1
_FARTHEST = 10.0
_SURE = 0.95
_IN_TIME = 0.97
"""The share of events that the stages of wear should warn of."""


class Foresight:
    """Each method takes P(state | readings so far), (N, states)."""

    def __init__(self, data: ConditionData, model: Model, life: float) -> None:
        """`life` is in steps. The horizons are half of it, then the warning and the critical one."""
        horizons = (life / 2 * model.clock.step, model.horizons.warning, model.horizons.critical)
        self._life, self._young, self._ending = data.life, data.young, data.ending
        self._soon = np.array([data.within(horizon) for horizon in horizons])
        self._known = self._soon | (data.passages.remaining > np.array(horizons)[:, None])
        self._usual = (self._soon.sum(axis=1) + 1e-9) / (self._known.sum(axis=1) + 1e-9)

    def score(self, belief: Floats, trained: Flags, tested: Flags) -> Floats:
        """For each life, the log-likelihood of whether maintenance followed its steps within each horizon."""
        chances = np.clip(self._risks(belief, trained) @ belief.T, 1e-4, 1 - 1e-4)
        scores = np.log(np.where(self._soon, chances, 1 - chances)) * (self._known & tested)
        return np.bincount(self._life, scores.sum(axis=0)).astype(np.float64)

    def wears(self, belief: Floats, shows: Flags) -> Flags:
        """The states where maintenance is nearer than usual, and far nearer than in the safest common one.

        Where that holds only over half a life, it must be nearly sure, or be needed to warn in time.
        """
        shares, risks = belief.mean(axis=0), self._risks(belief, np.ones(len(belief), np.bool_))
        safest = risks[:, shares >= min(_COMMON, shares.max())].min(axis=1)
        nearer = risks >= _FAR_LIKELIER * safest[:, None]
        wears: Flags = shows & (nearer & (risks >= [[_SURE], *self._usual[1:, None]])).any(axis=0)
        for state in np.argsort(-risks[0], kind="stable"):
            wears[state] |= (
                shows[state]
                and risks[0, state] >= _FAR_LIKELIER * risks[0, 0]
                and self._warned(belief[:, wears].sum(axis=1)) < _IN_TIME
            )
        return wears

    def leads_to(self, belief: Floats) -> tuple[Ints, Floats]:
        """The kind of maintenance that most often follows each state, and how near maintenance is there."""
        follows = self._soon.sum(axis=0) * (self._ending == np.arange(self._ending.max() + 1)[:, None])
        nearness = self._risks(belief, np.ones(len(belief), np.bool_)).sum(axis=0)
        return (follows @ belief).argmax(axis=0), nearness

    def shows(self, belief: Floats, residuals: Floats) -> Flags:
        """The states that read unlike a young machine. Any other only counts the time."""
        known, values = ~np.isnan(residuals), np.nan_to_num(residuals).clip(-_FARTHEST, _FARTHEST)
        weights = np.column_stack([self._young, belief]).T
        young, *means = weights @ values / (weights @ known + 1)
        return np.append(False, np.sum((np.array(means[1:]) - young) ** 2, axis=1) >= 1)

    def _warned(self, worn: Floats) -> float:
        """The share of events that this probability of wear warned of before the critical horizon."""
        early = self._soon[0] & ~self._soon[2]
        return len(np.unique(self._life[early & (worn >= WORN)])) / max(len(np.unique(self._life[early])), 1)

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
