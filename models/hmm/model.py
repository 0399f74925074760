"""The HMM-A as the model file holds it: K modes, each with its own network over D variables."""

from typing import Self

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from modewatch.models.hmm import graphs
from modewatch.models.records import Array, Distribution, Record, require

LARGEST_TABLE = 65_536
"""No network may need a larger table to sum out missing values. Learned ones stay far below."""


class ProbabilityTable(Record):
    """A categorical variable given its parents, which are all categorical."""

    parents: tuple[NonNegativeInt, ...]
    probabilities: Distribution
    """(C, levels) a row for each joint value of the parents, the last parent varying fastest."""


class Regression(Record):
    """A continuous variable: linear in its R continuous parents, for each of C values of the others."""

    parents: tuple[NonNegativeInt, ...]
    intercept: Array
    """(C,) in the order of a `ProbabilityTable`'s rows."""
    weights: Array
    """(C, R)"""
    deviation: Array
    """(C,) the standard deviation of what the parents leave unexplained."""


class Network(Record):
    """P(readings | mode), as a conditional linear Gaussian Bayesian network."""

    nodes: tuple[ProbabilityTable | Regression, ...]

    @property
    def structure(self) -> graphs.Structure:
        return tuple(node.parents for node in self.nodes)

    @property
    def arcs(self) -> list[tuple[int, int]]:
        """(parent, child) pairs."""
        return [(parent, child) for child, node in enumerate(self.nodes) for parent in node.parents]


class Outliers(Record):
    """What a faulty sensor reads. It is the same in every mode, so it is evidence for none.

    In each row at most one continuous variable is wild: its reading comes from a Cauchy law and says
    nothing of its true value. A categorical variable may, independently, show a category never seen.
    """

    rate: Array
    """(D,) the probability of either fault, per reading."""
    centre: Array
    """(D,) the Cauchy law's median."""
    spread: Array
    """(D,) half its interquartile range."""


class Lag(Record):
    """A variable's value in the previous step. One that may have been wild counts as missing."""

    variable: NonNegativeInt
    low: float
    high: float
    """A value outside these two is wild."""
    leap: PositiveFloat
    """So may be one that lies further than this from the value before it."""


class Hmm(Record):
    levels: tuple[NonNegativeInt, ...]
    """(D,) each variable's number of categories, or 0 if it is continuous."""
    start: Distribution
    """(K,) P(mode at the first step)."""
    transition: Distribution
    """(K, K) P(next mode | mode)."""
    networks: tuple[Network, ...]
    outliers: Outliers | None = None
    lags: tuple[Lag, ...] = Field(default=(), exclude_if=lambda lags: not lags)
    """(L,) the variables whose previous values follow a row's own D, as variables D to D + L - 1.

    They are given, not scored. Each network has nodes for them too, with no parents but other lags. Those
    serve only to sum out a lag that is missing.
    """

    @property
    def row_variables(self) -> list[int]:
        """(D + L,) the variable behind each value of a row: itself, or the one that it is a lag of."""
        return [*range(len(self.levels)), *(lag.variable for lag in self.lags)]

    @property
    def row_levels(self) -> graphs.Levels:
        return tuple(self.levels[variable] for variable in self.row_variables)

    def links(self, mode: int) -> list[tuple[int, int]]:
        """The (parent, child) arcs within a step."""
        return [arc for arc in self.networks[mode].arcs if max(arc) < len(self.levels)]

    def lag_arcs(self, mode: int) -> list[tuple[int, int]]:
        """The arcs from a variable in the previous step to one in this step, as pairs of variables."""
        count = len(self.levels)
        return [
            (self.lags[parent - count].variable, child)
            for parent, child in self.networks[mode].arcs
            if child < count <= parent
        ]

    @property
    def modes(self) -> int:
        return len(self.networks)

    @property
    def emission_parameters(self) -> int:
        """The networks' free parameters."""
        levels = self.row_levels
        return sum(graphs.network_parameters(levels, network.structure) for network in self.networks)

    @property
    def parameters(self) -> int:
        """The free parameters of the start, the transitions and the networks, as the paper counts them."""
        return self.modes**2 - 1 + self.emission_parameters

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.modes and self.start.shape == (self.modes,), "one start per mode is needed")
        require(self.transition.shape == (self.modes, self.modes), "one transition per pair is needed")
        require(all(lag.variable < len(self.levels) for lag in self.lags), "a lag is not a variable's")
        for network in self.networks:
            _check_network(self.row_levels, network)
            _check_lag_nodes(len(self.levels), network)
        if self.outliers is not None:
            _check_outliers(self.levels, self.outliers)
        return self


class SelectionPoint(Record):
    """How well a number of modes did in cross-validation."""

    modes: PositiveInt
    score: float
    """Held-out log-likelihood, in nats per row with a reading."""
    standard_error: NonNegativeFloat
    """Of the difference from the best score, paired on the same held-out data."""


def _check_network(levels: graphs.Levels, network: Network) -> None:
    require(len(network.nodes) == len(levels), "one node per variable is needed")
    for level, node in zip(levels, network.nodes, strict=True):
        require(list(node.parents) == sorted(set(node.parents)), "parents must be distinct and ascending")
        require(all(parent < len(levels) for parent in node.parents), "a parent is not a variable")
        rows, regressors = graphs.cells(levels, node.parents), len(graphs.continuous(levels, node.parents))
        if isinstance(node, ProbabilityTable):
            require(level and not regressors, "a table's variable and parents must be categorical")
            require(node.probabilities.shape == (rows, level), "a table does not match its parents")
        else:
            require(not level, "a regression's variable must be continuous")
            shapes = node.intercept.shape, node.deviation.shape, node.weights.shape
            require(
                shapes == ((rows,), (rows,), (rows, regressors)), "a regression does not match its parents"
            )
            require((node.deviation > 0).all(), "deviations must be positive")
    graphs.parents_first(network.structure)
    require(graphs.largest_table(levels, network.structure) <= LARGEST_TABLE, "a network is too dense")


def _check_lag_nodes(first: int, network: Network) -> None:
    for node in network.nodes[first:]:
        require(all(parent >= first for parent in node.parents), "a lag's parents must be lags")
        if isinstance(node, ProbabilityTable):
            require(node.probabilities.all(), "every category of a lag must be possible")


def _check_outliers(levels: graphs.Levels, outliers: Outliers) -> None:
    shapes = {outliers.rate.shape, outliers.centre.shape, outliers.spread.shape}
    require(shapes == {(len(levels),)}, "one outlier law per variable is needed")
    require((outliers.spread > 0).all(), "outlier spreads must be positive")
    require(((outliers.rate > 0) & (outliers.rate < 1)).all(), "outlier rates must be between 0 and 1")
    require(outliers.rate[np.array(levels) == 0].sum() < 1, "outlier rates must sum to less than 1")
