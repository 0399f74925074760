"""First guesses at how to split a mode's rows in two."""

import numpy as np
from scipy.linalg import eigh

from modewatch.models.records import Floats
from modewatch.offline_training.modes.batches import Batch

_ROWS_PER_DIRECTION = 1500
_MOST_INDICATORS = 8
# The best split explains 0.64 of a Gaussian's variance and 0.75 of a uniform's. More than that is two heaps.
_TWO_HEAPS = 0.8
_SLOW = 0.3


class SplitProposer:
    def __init__(self, batch: Batch, random: np.random.Generator) -> None:
        self._batch, self._random = batch, random
        features: list[Floats] = []
        continuous = []
        for level, column in zip(batch.units.levels[: batch.units.scored], batch.values.T, strict=False):
            own = _indicators(level, column) if level else [column]
            features += own
            continuous += [not level] * len(own)
        self._features, self._continuous = np.column_stack(features), np.array(continuous)
        shares = (~np.isnan(batch.values[:, : batch.units.scored]))[batch.rows].mean(axis=0)
        slowest = float(shares[shares > 0].min(initial=1.0) / max(shares.max(), 1e-9))
        self.staying = [0.5] + [1 - slowest / 8] * (slowest < _SLOW)
        """Guesses at the chance to stay on a side. From 0.5, EM finds none that outlasts a sensor's gaps."""

    def sides(self, weights: Floats, emitted: Floats) -> list[Floats]:
        """Several splits of every mode, each (K, R): the share of each row that falls on one side.

        Hidden modes may differ in level, which shows along the widest direction, along the slowest if they
        last, or as two heaps in one sensor. Or they differ in spread or arcs, which shows in the fit.
        """
        batch, count = self._batch, len(self._batch.values)
        owner = np.where(weights.any(axis=0), weights.argmax(axis=0), -1)[batch.rows]
        sides: dict[int, Floats] = {}
        for mode in range(len(weights)):
            rows = batch.rows[owner == mode]
            if len(rows) < 4:
                continue
            misfit = np.argsort(np.argsort(emitted[rows, mode])) / len(rows)
            for way, position in enumerate([_smoothed(misfit), *self._positions(self._features[rows])]):
                ranked = np.sort(position)
                above = np.bincount(rows, position > ranked[_explained(ranked[:, None]).argmax()], count)
                side = sides.setdefault(way, np.full(weights.shape, 0.5))
                side[mode] = (above + 1e-9) / (np.bincount(rows, minlength=count) + 2e-9)
        return list(sides.values())

    def _positions(self, features: Floats) -> list[Floats]:
        """Where each row lies along the widest direction, the slowest, and any sensor with two heaps."""
        chosen = np.arange(len(features) - 1)
        if len(chosen) > _ROWS_PER_DIRECTION:
            chosen = self._random.choice(chosen, _ROWS_PER_DIRECTION, replace=False)
        # The tails are clipped, or a few spikes would set every direction.
        ranked = np.sort(features[chosen], axis=0)
        last = np.maximum((~np.isnan(ranked)).sum(axis=0) - 1, 0)
        places = np.outer([0.01, 0.5, 0.99], last).round().astype(np.int64)
        low, middle, high = np.nan_to_num(np.take_along_axis(ranked, places, axis=0))
        clipped = np.where(np.isnan(features), middle, np.clip(features, low, high))
        clipped -= clipped[chosen].mean(axis=0)
        clipped /= np.maximum(clipped[chosen].std(axis=0), 1e-9)
        now, following = clipped[chosen], clipped[chosen + 1]
        covariance, lagged = now.T @ now / len(now), now.T @ following / len(now)
        slowest = eigh(lagged + lagged.T, covariance + 1e-3 * np.eye(len(last)), check_finite=False)[1][:, -1]
        positions = [clipped @ np.linalg.eigh(covariance)[1][:, -1], _smoothed(clipped @ slowest)]
        heaps = _explained(np.sort(now, axis=0)).max(axis=0) * self._continuous
        return [*positions, clipped[:, heaps.argmax()]] if heaps.max() > _TWO_HEAPS else positions


def _indicators(level: int, codes: Floats) -> list[Floats]:
    """Of the commonest categories. NaN where missing."""
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.int64), minlength=level)
    commonest = np.argsort(-counts, kind="stable")[: min(max(level - 1, 1), _MOST_INDICATORS)]
    return [np.where(np.isnan(codes), np.nan, codes == code) for code in commonest]


def _smoothed(position: Floats) -> Floats:
    return np.convolve(np.pad(position, 2, "edge"), np.array([1.0, 2, 6, 2, 1]), "valid")


def _explained(ranked: Floats) -> Floats:
    """For sorted columns, the variance between the sides of a split after each row: Otsu's criterion."""
    below = np.arange(1, len(ranked))[:, None]
    return np.asarray(
        np.cumsum(ranked - ranked.mean(axis=0), axis=0)[:-1] ** 2 / (below * (len(ranked) - below))
    )
