"""What histories say of a draft of phases: their paths of modes, and their passages to maintenance.

A passage here starts from the filter's belief at that step, exactly as a forecast does.
"""

from typing import NamedTuple

import numpy as np

from modewatch.models.chain import Chain
from modewatch.models.compiled import exact
from modewatch.models.pomm.table import IMPOSSIBLE, PassageTable, squares, squares_gradient, table_rows
from modewatch.models.records import Floats, Ints
from modewatch.offline_training.pomm.moves import UNSEEN, PackedMoves
from modewatch.offline_training.pomm.phit import ExpectedCounts, PommDraft

_BINS = 96
_PRIOR_STEPS = 0.5
_PRIOR_ANYTHING = 0.01


def _layered(chain: Chain) -> Floats:
    """(P, 1 + kinds, P) a chain as a draft's moves."""
    plain = (1 - chain.hazard)[:, None] * chain.transition
    return np.concatenate([plain[:, None], chain.exits[:, :, None] * chain.resets.swapaxes(0, 1)], axis=1)


class Prior:
    """Imagined counts: a part of one step of the plain chain from each phase, and a trace of every move."""

    def __init__(self, chain: Chain) -> None:
        self.modes, self.layers = len(chain.modes), 1 + len(chain.resets)
        self._moves = _PRIOR_STEPS * _layered(chain)
        self._moves[:, 0] += _PRIOR_ANYTHING / self.modes
        self._entries = _PRIOR_STEPS * np.array([chain.midlife, chain.start]) + _PRIOR_ANYTHING / self.modes

    def counts(self, letters: Ints) -> tuple[Floats, Floats]:
        block_sizes = np.bincount(letters)[letters]
        return self._moves[letters][:, :, letters] / block_sizes, self._entries[:, letters] / block_sizes


class _KindPassages(NamedTuple):
    layer: int
    length: int
    doublings: int
    rows: Ints
    """(T,) the row of the passage table that came true from each move."""
    events: int


class _ForwardPass(NamedTuple):
    operators: Floats
    """(O, P, P) each layer's moves, then stays of 2, 4, ... steps."""
    stays: Floats
    lows: Ints
    """(T,) the first state of each move's block."""
    places: Ints
    """(T + 1,) where each move's belief lies in `beliefs`. Only its block is stored."""
    beliefs: Floats
    evidences: Floats
    """(T,) P(move | earlier ones)."""


class PathEvidence:
    """log P(paths) + log prior + `passage_weight` x the log-likelihood of each event's mean passage."""

    def __init__(
        self, histories: PackedMoves, prior: Prior, layers: list[int], passage_weight: float = 0
    ) -> None:
        self._histories, self._prior, self._passage_weight = histories, prior, passage_weight
        self._doublings = int(histories.doublings.max())
        self._shares = histories.spans * (histories.modes != UNSEEN) / histories.spans.sum()
        self._targets = [_target(histories, layer) for layer in layers]
        self._letters = np.empty(0, np.int64)

    def expect(self, draft: PommDraft) -> ExpectedCounts:
        filtered = self._filter(draft)
        log_likelihood = float(np.log(filtered.evidences).sum())
        by_beliefs, by_moves = np.zeros_like(filtered.beliefs), np.zeros_like(draft.moves)
        for target in self._targets if self._passage_weight else ():
            weight = self._passage_weight * target.events
            log_likelihood += self._passages(draft, filtered, target, weight, by_beliefs, by_moves)
        by_operators, by_entries = np.zeros_like(filtered.operators), np.zeros_like(draft.entries)
        _backward(filtered.operators, self._uses, *filtered[2:], by_beliefs, by_operators, by_entries)
        layers = draft.moves.shape[1]
        by_moves += by_operators[:layers].swapaxes(0, 1)
        by_stays = np.concatenate([np.zeros_like(by_operators[:1]), by_operators[layers:]])
        by_moves[:, 0] += squares_gradient(filtered.stays, by_stays) * self._same_block
        counts = []
        for imagined, chances, gradient in zip(
            self._imagined, draft[1:], (by_moves, by_entries), strict=True
        ):
            possible = chances > 0
            log_likelihood += float(imagined[possible] @ np.log(chances[possible]))
            counts.append(chances * gradient + imagined * possible)
        return ExpectedCounts(log_likelihood, *counts)

    def forecast_score(self, draft: PommDraft) -> float:
        """The mean log-probability of the passage from a step, summed over the kinds."""
        filtered = self._filter(draft)
        unused = np.zeros_like(filtered.beliefs), np.zeros_like(draft.moves)
        return sum(self._passages(draft, filtered, target, 1.0, *unused) for target in self._targets)

    def _filter(self, draft: PommDraft) -> _ForwardPass:
        if not np.array_equal(draft.letters, self._letters):
            self._lay_out(draft)
        stays = squares(draft.moves[:, 0] * self._same_block, self._doublings)
        operators = np.ascontiguousarray(np.concatenate([draft.moves.swapaxes(0, 1), stays[1:]]))
        entries = np.ascontiguousarray(draft.entries)
        beliefs, evidences = _forward(operators, entries, self._uses, self._lows, self._places)
        return _ForwardPass(operators, stays, self._lows, self._places, beliefs, evidences)

    def _lay_out(self, draft: PommDraft) -> None:
        """Work out what depends on the blocks alone, once for all the iterations that share them."""
        modes, layers, doublings = self._histories
        self._letters = letters = draft.letters
        sizes = np.bincount(letters)
        self._lows = np.append(np.cumsum(sizes) - sizes, 0)[modes]
        self._places = np.append(0, np.cumsum(np.append(sizes, len(letters))[modes]))
        self._uses = np.where(doublings > 0, draft.moves.shape[1] - 1 + doublings, layers)
        self._same_block = letters[:, None] == letters
        self._imagined = self._prior.counts(letters)

    def _passages(
        self,
        draft: PommDraft,
        filtered: _ForwardPass,
        target: _KindPassages,
        weight: float,
        by_beliefs: Floats,
        by_moves: Floats,
    ) -> float:
        """The weighted log-likelihood of passages to one kind, across any others. Adds to the gradients."""
        ends = np.arange(draft.moves.shape[1]) == target.layer
        taboo, hit = draft.moves[:, ~ends].sum(axis=1), draft.moves[:, target.layer].sum(axis=1)
        table = PassageTable(taboo, hit, target.length, target.doublings)
        weights, pulls = weight * self._shares, np.zeros_like(table.rows)
        chances = _score(table.rows, target.rows, weights, *filtered[2:5], by_beliefs, pulls)
        by_taboo, by_hit = table.gradient(pulls)
        by_moves += np.where(ends[:, None], by_hit[:, None, None], by_taboo[:, None])
        return float(weights @ (np.log(chances) + table.log_scales[target.rows]))


def _target(histories: PackedMoves, layer: int) -> _KindPassages:
    marked = histories.layers == layer
    positions = histories.positions(marked)
    longest = int(positions.remaining.max())
    doublings = (longest // _BINS).bit_length()
    length = (longest >> doublings) + 1
    rows = table_rows(positions.remaining, positions.closed, length, doublings)
    return _KindPassages(layer, length, doublings, rows, int(marked.sum()))


@exact
def _forward(
    operators: Floats, entries: Floats, uses: Ints, lows: Ints, places: Ints
) -> tuple[Floats, Floats]:
    """Filter over the block of each move's mode. A negative use is a row of `entries`."""
    beliefs, evidences = np.empty(places[-1]), np.empty(len(uses))
    for t in range(len(uses)):
        use, here, low = uses[t], places[t], lows[t]
        width, total = places[t + 1] - here, 0.0
        for j in range(width):
            chance = IMPOSSIBLE
            if use < 0:
                chance += entries[use, low + j]
            else:
                before, earlier = places[t - 1], lows[t - 1]
                for i in range(here - before):
                    chance += beliefs[np.uint64(before + i)] * operators[use, np.uint64(earlier + i), low + j]
            beliefs[here + j] = chance
            total += chance
        evidences[t] = total
        for j in range(width):
            beliefs[np.uint64(here + j)] /= total
    return beliefs, evidences


@exact
def _backward(
    operators: Floats,
    uses: Ints,
    lows: Ints,
    places: Ints,
    beliefs: Floats,
    evidences: Floats,
    by_beliefs: Floats,
    by_operators: Floats,
    by_entries: Floats,
) -> None:
    """Baum-Welch's backward pass, which also carries back the gradient that passages put on each belief."""
    for t in range(len(uses) - 1, -1, -1):
        use, here, low = uses[t], places[t], lows[t]
        last = 1.0 if t + 1 == len(uses) or uses[t + 1] < 0 else 0.0
        for j in range(places[t + 1] - here):
            pull = (by_beliefs[here + j] + last) / evidences[t]
            if use < 0:
                by_entries[use, low + j] += pull
                continue
            before, earlier = places[t - 1], lows[t - 1]
            for i in range(here - before):
                state, place = np.uint64(earlier + i), np.uint64(before + i)
                by_operators[use, state, low + j] += beliefs[place] * pull
                by_beliefs[place] += operators[use, state, low + j] * pull


@exact
def _score(
    table: Floats,
    rows: Ints,
    weights: Floats,
    lows: Ints,
    places: Ints,
    beliefs: Floats,
    by_beliefs: Floats,
    by_table: Floats,
) -> Floats:
    """(T,) each passage's scaled probability. Adds the gradients of their weighted logarithms."""
    chances = np.empty(len(rows))
    for t in range(len(rows)):
        row, here, low = rows[t], places[t], lows[t]
        chance = IMPOSSIBLE
        for j in range(places[t + 1] - here):
            chance += beliefs[here + j] * table[row, low + j]
        chances[t] = chance
        pull = weights[t] / chance
        for j in range(places[t + 1] - here):
            by_table[row, low + j] += pull * beliefs[here + j]
            # Less the weight, because a belief is scaled to a sum of 1.
            by_beliefs[here + j] += pull * table[row, low + j] - weights[t]
    return chances
