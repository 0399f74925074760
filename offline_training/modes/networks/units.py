"""Learning works in standard units, so that no sensor's offset or magnitude costs precision."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from modewatch.models.hmm import graphs
from modewatch.models.hmm.marginals import FARTHEST
from modewatch.models.hmm.model import Hmm, Lag, Network, Outliers, ProbabilityTable, Regression
from modewatch.models.records import Floats

_LEAST_DEVIATION = 1e-4
_NORMAL_RANGE = 3.29  # From the 5th to the 95th percentile.


@dataclass(frozen=True)
class Units:
    """A standard value is (reading - centre) / scale. Category codes are left alone."""

    levels: graphs.Levels
    centre: Floats
    scale: Floats
    floor: Floats
    """(D,) the least variance that a mode may give each variable, in standard units."""
    lags: tuple[Lag, ...] = ()
    """The last of the D variables. They are applied to readings, so they stay in the readings' units."""

    @property
    def scored(self) -> int:
        """How many variables come before the lags."""
        return len(self.levels) - len(self.lags)

    @classmethod
    def of(cls, levels: graphs.Levels, values: Floats, lags: tuple[Lag, ...] = ()) -> Self:
        """Of variables with these levels, and then of the lags, each in its variable's units."""
        centre, scale, floor = np.zeros(len(levels)), np.ones(len(levels)), np.ones(len(levels))
        for variable in graphs.continuous(levels, range(len(levels))):
            readings = values[:, variable][np.abs(values[:, variable]) < FARTHEST]
            if len(readings):
                centre[variable], spread = _centre_and_scale(readings)
                scale[variable] = max(spread, 1 / FARTHEST)
                floor[variable] = _least_deviation(readings, scale[variable]) ** 2
        source = [*range(len(levels)), *(lag.variable for lag in lags)]
        return cls(tuple(levels[v] for v in source), centre[source], scale[source], floor[source], lags)

    def standardise(self, values: Floats) -> Floats:
        """Infinite readings and codes outside a variable's categories become missing."""
        levels = np.array(self.levels)
        standard = (np.clip(values, -FARTHEST, FARTHEST) - self.centre) / self.scale
        standard[np.isinf(values) | ((levels > 0) & ((values < 0) | (values >= levels)))] = np.nan
        return np.clip(standard, -FARTHEST, FARTHEST, order="C")

    def to_standard(self, hmm: Hmm) -> Hmm:
        return _rescaled(hmm, -self.centre / self.scale, 1 / self.scale)

    def from_standard(self, hmm: Hmm) -> Hmm:
        return _rescaled(hmm, self.centre, self.scale)


def _centre_and_scale(readings: Floats) -> tuple[float, float]:
    low, centre, high = np.quantile(readings, [0.05, 0.5, 0.95])
    if high > low:
        return centre, (high - low) / _NORMAL_RANGE
    departures = np.abs(readings[readings != centre] - centre)
    return centre, float(np.median(departures)) if len(departures) else 1.0


def _least_deviation(readings: Floats, scale: float) -> float:
    """In standard units. A narrower Gaussian would gain by sitting on one value, and EM would chase that.

    It is half the sensor's resolution: the usual distance from a reading to the nearest other value shown.
    If one value stands out, as the 0 of an idle machine does, it is half the usual width of a twentieth of
    the other readings.
    """
    values, counts = np.unique(readings, return_counts=True)
    if len(values) < 2:
        return _LEAST_DEVIATION
    gaps = np.diff(values, prepend=-np.inf, append=np.inf)
    width = np.median(np.repeat(np.minimum(gaps[:-1], gaps[1:]), counts))
    others = np.delete(counts, counts.argmax())
    if counts.max() > max(0.01 * len(readings), 10 * np.median(np.repeat(others, others))):
        rest = readings[readings != values[counts.argmax()]]
        width = max(width, np.median(np.diff(np.quantile(rest, np.linspace(0, 1, 21)))))
    return float(max(0.5 * width / scale, _LEAST_DEVIATION))


def _rescaled(hmm: Hmm, shift: Floats, factor: Floats) -> Hmm:
    """The law of shift + factor * x."""
    levels, own = hmm.row_levels, slice(len(hmm.levels))

    def rescale(child: int, node: ProbabilityTable | Regression) -> ProbabilityTable | Regression:
        if isinstance(node, ProbabilityTable):
            return node
        regressors = list(graphs.continuous(levels, node.parents))
        weights = node.weights * factor[child] / factor[regressors]
        return Regression(
            parents=node.parents,
            intercept=shift[child] + factor[child] * node.intercept - weights @ shift[regressors],
            weights=weights,
            deviation=factor[child] * node.deviation,
        )

    networks = tuple(
        Network(nodes=tuple(rescale(child, node) for child, node in enumerate(network.nodes)))
        for network in hmm.networks
    )
    old = hmm.outliers
    outliers = old and Outliers(
        rate=old.rate, centre=shift[own] + factor[own] * old.centre, spread=factor[own] * old.spread
    )
    return hmm.model_copy(update={"networks": networks, "outliers": outliers})
