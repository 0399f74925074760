"""Structural EM (section 3.4): EM on the numbers, with a search for the arcs between rounds of it."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from modewatch.models.compiled import kernel
from modewatch.models.hmm.emissions import score_rows
from modewatch.models.hmm.graphs import Structure
from modewatch.models.hmm.inference import filter_rows, smooth_rows
from modewatch.models.hmm.packing import RATE, Packed, lay_out
from modewatch.models.records import Flags, Floats, Ints
from modewatch.offline_training.modes.batches import Batch, Batches
from modewatch.offline_training.modes.drafts import LEAST_OUTLIER_RATE, Draft
from modewatch.offline_training.modes.networks import search
from modewatch.offline_training.modes.networks.completion import Completed, complete
from modewatch.offline_training.modes.networks.estimation import (
    empty_tallies,
    estimate,
    table_cells,
    tally,
)
from modewatch.offline_training.modes.networks.scores import FamilyScores

FAMILIES = ("asymmetric", "independent", "shared", "tree")
_MOST_OUTLIER_RATE = 0.02
# Rows with less weight than this in a mode change no arc of its network, and are most of the rows.
_SEARCH_WEIGHT = 1e-3
# Keeps the price of a parameter above 1 in a mode with next to no rows.
_FEW = 8
_COMPLETION_WEIGHT = 1e-4


class Expectation(NamedTuple):
    """The E step on one batch."""

    log_likelihood: float
    starts: Floats
    """(2, K) expected counts."""
    moves: Floats
    """(K, K) expected counts."""
    weights: Floats
    """(K, R) each distinct row's weight in each mode: 0 if it has no reading, or is rubbish."""
    doubt: Flags
    """(K, R) whether the row has a missing or wild reading, and so must be completed."""


class Totals(NamedTuple):
    """All that the M step needs. Batches' totals add up."""

    log_likelihood: Floats
    readings: Floats
    starts: Floats
    moves: Floats
    sizes: Floats
    """(K,) the readings in each mode."""
    wild: Floats
    """(D,) each variable's wild readings."""
    tallies: Floats


class Effort(NamedTuple):
    tolerance: float
    """Nats a row: a smaller gain is none."""
    iterations: int
    """The most between two searches."""
    searches: int
    regimes_apart: bool
    from_empty: bool
    """Whether to search from the empty network, as the paper does, as well as from the present one."""

    @property
    def search_gain(self) -> float:
        """Nats a row: a search, or a change of modes, that gains less has found nothing."""
        return 10 * self.tolerance


@dataclass(frozen=True)
class Fit:
    draft: Draft
    totals: Totals
    """Expected under the draft."""
    iterations: int
    converged: bool

    @property
    def score(self) -> float:
        """BIC, as a penalised log-likelihood."""
        networks = np.log(self.totals.sizes + _FEW) @ self.draft.network_parameters
        chain = np.log(self.totals.readings + _FEW) * self.draft.modes**2
        return float(self.totals.log_likelihood - 0.5 * (networks + chain))

    @property
    def rank(self) -> tuple[int, float]:
        """Lower is better."""
        return len(self.empty), -self.score

    @property
    def empty(self) -> Ints:
        """The modes with too few rows to estimate."""
        least = min(np.clip(self.totals.readings / 400, 3, 10), 0.5 * self.totals.readings / self.draft.modes)
        return np.flatnonzero(self.totals.sizes < least)


def emit(packed: Packed, batch: Batch, doubt: Flags | None = None) -> Floats:
    """(R, K) log p(row | mode), but no less than as rubbish: else one such row would rule every score."""
    log_likelihoods = (
        score_rows(packed, batch.values) if doubt is None else score_rows(packed, batch.values, doubt)
    )
    if packed.outliers[RATE].any():
        np.maximum(log_likelihoods, batch.rubbish[:, None], out=log_likelihoods)
    return log_likelihoods


def log_likelihood(starts: Floats, transition: Floats, emitted: Floats, batch: Batch) -> Floats:
    """(S,) of each slice."""
    return filter_rows(starts[batch.entry], transition, emitted, batch.rows, batch.offsets).log_likelihood


def expect(draft: Draft, batch: Batch) -> Expectation:
    doubt = np.zeros((draft.modes, len(batch.values)), np.bool_)
    emitted = emit(draft.packed, batch, doubt)
    occupancy, moves, totals = smooth_rows(
        draft.starts[batch.entry], draft.transition, emitted, batch.rows, batch.offsets
    )
    starts = np.array([1 - batch.entry, batch.entry], float) @ occupancy[batch.offsets[:-1], : draft.modes]
    weights = _weigh_rows(occupancy, batch.rows, draft.modes, len(emitted))
    if batch.readings < len(batch.rows):
        weights *= batch.read
    if draft.packed.outliers[RATE].any():
        weights *= batch.rubbish != emitted.T
    return Expectation(totals.sum(), starts, moves, weights, doubt)


@kernel
def _weigh_rows(occupancy: Floats, rows: Ints, modes: int, count: int) -> Floats:
    weights = np.zeros((modes, count))
    for first in range(0, len(rows), 256):
        for mode in range(modes):
            for step in range(np.uint64(first), np.uint64(min(first + 256, len(rows)))):
                weights[mode, np.uint64(rows[step])] += occupancy[step, mode]
    return weights


def _complete(draft: Draft, batch: Batch, expected: Expectation, mode: int, least: float) -> Completed | None:
    which = np.flatnonzero(expected.doubt[mode] & (expected.weights[mode] > least))
    return (
        complete(draft.packed, mode, batch.values, which, expected.weights[mode, which])
        if len(which)
        else None
    )


def count(draft: Draft, batch: Batch, expected: Expectation, layout: Packed) -> Totals:
    """The totals for the families in `layout`, which need not be the draft's own."""
    tallies, wild, weights = empty_tallies(layout), np.zeros(len(layout.levels)), expected.weights
    if expected.doubt.any():
        weights = np.where(expected.doubt, 0, weights)
        for mode in range(draft.modes):
            if completed := _complete(draft, batch, expected, mode, _COMPLETION_WEIGHT):
                tally(layout, mode, completed.rows.T.copy(), completed.weights[None], tallies)
                wild += completed.wild
    tally(layout, 0, batch.columns, weights, tallies)
    scalars = np.array(expected.log_likelihood), np.array(float(batch.readings))
    return Totals(*scalars, expected.starts, expected.moves, expected.weights.sum(axis=1), wild, tallies)


def total(draft: Draft, data: Batches, layout: Packed | None = None) -> Totals:
    """The E step on all the data."""
    each = data.each(lambda batch: count(draft, batch, expect(draft, batch), layout or draft.packed))
    totals = next(each)
    for more in each:
        for running, part in zip(totals, more, strict=True):
            running += part
    return totals


def probabilities(counts: Floats) -> Floats:
    """Rows of counts as probabilities. A tenth of a count keeps moves that were never seen possible."""
    smoothed = counts + 0.1 / counts.shape[-1]
    return np.asarray(smoothed / smoothed.sum(axis=-1, keepdims=True))


def maximise(draft: Draft, totals: Totals, floor: Floats) -> Draft:
    packed = draft.packed
    outliers = packed.outliers.copy()
    if outliers[RATE].any():
        most = min(_MOST_OUTLIER_RATE, 0.2 / packed.scored)
        rates = totals.wild[: packed.scored] / (totals.readings + 1)
        outliers[RATE, : packed.scored] = np.clip(rates, LEAST_OUTLIER_RATE, most)
    numbers = estimate(packed, table_cells(packed), totals.tallies, floor)
    starts = probabilities(totals.starts)
    packed = packed._replace(numbers=numbers, outliers=outliers)
    return Draft(draft.structures, packed, starts, probabilities(totals.moves))


def refine(draft: Draft, data: Batches, tolerance: float, limit: int) -> Fit:
    """EM with the arcs held, until an iteration gains under `tolerance` nats a row, or `limit` of them."""
    totals = total(draft, data)
    for iteration in range(1, limit + 1):
        draft, before = maximise(draft, totals, data.units.floor), totals.log_likelihood
        totals = total(draft, data)
        if abs(totals.log_likelihood - before) <= tolerance * totals.readings:
            return Fit(draft, totals, iteration, converged=True)
    return Fit(draft, totals, limit, converged=False)


def mode_scores(
    draft: Draft, data: Batches, penalty_share: float, regimes_apart: bool
) -> Callable[[int], search.Neighbours]:
    """For each mode, the expected scores of families, with this share of BIC's penalty."""
    parts = list(data.each(lambda batch: (batch, expect(draft, batch))))

    def neighbours(mode: int) -> search.Neighbours:
        rows, weights = [], []
        for batch, expected in parts:
            whole = np.flatnonzero(~expected.doubt[mode] & (expected.weights[mode] > _SEARCH_WEIGHT))
            rows.append(batch.columns.T[whole])
            weights.append(expected.weights[mode, whole])
            if completed := _complete(draft, batch, expected, mode, _SEARCH_WEIGHT):
                rows.append(completed.rows)
                weights.append(completed.weights)
        penalty = penalty_share * 0.5 * np.log(sum(each.weights[mode].sum() for _, each in parts) + _FEW)
        scores = FamilyScores(
            data.units, np.concatenate(rows), np.concatenate(weights), penalty, regimes_apart
        )
        return scores.neighbours

    return neighbours


def best_structures(draft: Draft, data: Batches, family: str, effort: Effort) -> tuple[Structure, ...]:
    """The family's arcs with the best expected score."""
    levels, modes = data.units.levels, range(draft.modes)
    empty: Structure = ((),) * len(levels)
    lagged = [lag.variable for lag in data.units.lags]
    if family == "independent" and not lagged:
        return (empty,) * draft.modes
    neighbours = mode_scores(draft, data, float(family != "tree"), effort.regimes_apart)

    def searched(scores: search.Neighbours, present: Structure) -> Structure:
        if family == "independent":
            return search.with_own_lags(levels, scores, empty[: data.units.scored], lagged)
        if family == "tree":
            tree = search.spanning_tree(levels[: data.units.scored], scores)
            return search.with_own_lags(levels, scores, tree, lagged)
        return search.best_network(levels, scores, [present, empty] if effort.from_empty else [present])

    if family == "shared":
        return (
            searched(search.summed(list(data.across(neighbours, modes))), draft.structures[0]),
        ) * draft.modes
    return tuple(data.across(lambda mode: searched(neighbours(mode), draft.structures[mode]), modes))


def rewire(draft: Draft, data: Batches, structures: tuple[Structure, ...]) -> Draft:
    """One EM iteration whose M step is for other arcs."""
    layout = lay_out(data.units.levels, structures, draft.packed.outliers, data.units.scored)
    rewired = replace(draft, structures=structures, packed=layout)
    return maximise(rewired, total(draft, data, layout), data.units.floor)


def fit(draft: Draft, data: Batches, family: str, effort: Effort) -> Fit:
    """Structural EM. It has converged when neither an iteration nor a search gains anything."""
    iterations, last = 0, None
    for _ in range(effort.searches):
        structures = best_structures(draft, data, family, effort)
        if structures != draft.structures:
            draft = rewire(draft, data, structures)
        elif last and last.converged:
            return replace(last, iterations=iterations)
        latest = refine(draft, data, effort.tolerance, effort.iterations)
        iterations += latest.iterations
        if (
            last
            and latest.converged
            and latest.score - last.score <= effort.search_gain * last.totals.readings
        ):
            return replace(latest, iterations=iterations)
        draft, last = latest.draft, latest
    return replace(latest, iterations=iterations, converged=False)
