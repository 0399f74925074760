"""Find good modes without random restarts: add one at a time, where the data ask for it most."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from modewatch.models.records import Floats, Ints
from modewatch.offline_training.modes import em
from modewatch.offline_training.modes.batches import Batch, Batches
from modewatch.offline_training.modes.drafts import Draft
from modewatch.offline_training.modes.em import Effort, Expectation, Fit
from modewatch.offline_training.modes.networks import search
from modewatch.offline_training.modes.networks.estimation import plain_numbers
from modewatch.offline_training.modes.split_proposals import SplitProposer

GROWING = Effort(tolerance=3e-4, iterations=15, searches=2, regimes_apart=True, from_empty=False)
_TWIN_ITERATIONS = 4
_TRIAL_ITERATIONS = 5
_FINALISTS = 2
_SURPRISE = 5.0
_SHAKES, _SHAKE_ITERATIONS = 8, 4
# The share of BIC's penalty while shaking, and the usual certainty of the mode above which it is needless.
_GENEROUS, _CLEAR = 0.1, 0.85


class Grower:
    """Fits with more and more modes to one batch."""

    def __init__(self, batch: Batch, family: str, outliers: bool, random: np.random.Generator) -> None:
        self._batch, self._family, self._outliers, self._random = batch, family, outliers, random
        self._data = Batches.single(batch)
        self._proposer = SplitProposer(batch, random)

    def first(self) -> Fit:
        """The fit with one mode."""
        units = self._batch.units
        numbers = plain_numbers(units.levels, self._batch.values, units.floor)
        return self._settle(Draft.plain(units, [numbers], self._outliers))

    def resize(self, draft: Draft, modes: int) -> Fit:
        """A fit with another number of modes, near the draft's own."""
        return (
            self._grow(draft, modes - draft.modes)
            if modes > draft.modes
            else self._prune(draft, draft.modes - modes)
        )

    def _grow(self, draft: Draft, by: int) -> Fit:
        """A fit with more modes, none of them empty."""
        expected, emitted = em.expect(draft, self._batch), em.emit(draft.packed, self._batch)
        rated = []
        for sides in self._proposer.sides(expected.weights, emitted):
            for staying in self._proposer.staying:
                rated += self._splits(draft, expected, emitted, sides, by, staying)
        rated.sort(key=lambda pair: -pair[0])
        drafts = [_split(draft, *split) for _, split in rated[:_FINALISTS]]
        if by == 1:
            drafts += self._seeded(draft, expected, emitted)
        trials = [em.refine(each, self._data, GROWING.tolerance, _TRIAL_ITERATIONS) for each in drafts]
        for trial in sorted(trials, key=lambda each: -each.score):
            if not len(trial.empty) and not len((grown := self._settle(trial.draft)).empty):
                return self.shake(grown)
        # The data hold no further mode. Copies of the largest ones keep the count, and cannot be empty.
        largest = np.argsort(-expected.weights.sum(axis=1))[:by]
        return em.refine(draft.take([*range(draft.modes), *largest]), self._data, 0, 0)

    def _prune(self, draft: Draft, by: int) -> Fit:
        """A fit without the modes that are missed least."""
        emitted, modes = em.emit(draft.packed, self._batch), np.arange(draft.modes)

        def rating(gone: int) -> float:
            kept = np.delete(modes, gone)
            rest = draft.take(kept.tolist())
            return float(
                em.log_likelihood(rest.starts, rest.transition, emitted.take(kept, 1), self._batch).sum()
            )

        spare = sorted(range(draft.modes), key=rating, reverse=True)
        drafts = [
            draft.take(np.delete(modes, spare[place : place + by]).tolist()) for place in range(_FINALISTS)
        ]
        trials = [em.refine(each, self._data, GROWING.tolerance, _TRIAL_ITERATIONS) for each in drafts]
        return self.shake(self._settle(min(trials, key=lambda each: each.rank).draft))

    def improve(self, fit: Fit, rounds: int) -> Fit:
        """Add a mode and drop the least useful, for as long as that helps: it undoes early greedy choices."""
        for _ in range(rounds if fit.draft.modes > 1 else 0):
            other = self._prune(self._grow(fit.draft, 1).draft, 1)
            if len(other.empty) or other.score < fit.score + GROWING.search_gain * self._batch.readings:
                break
            fit = other
        return fit

    def shake(self, fit: Fit) -> Fit:
        """Try to free a fit from its arcs.

        Where modes overlap, structural EM locks up: the arcs decide which rows a mode gets, and those rows
        confirm the arcs. Some rounds on generous networks, each in a new order, let the rows move.
        """
        draft, levels, scored = fit.draft, fit.draft.levels, fit.draft.packed.scored
        weights = em.expect(draft, self._batch).weights
        if (
            self._family == "independent"
            or len(levels) < 2
            or weights.max(axis=0).sum() >= _CLEAR * weights.sum()
        ):
            return fit
        for _ in range(_SHAKES):
            neighbours = em.mode_scores(draft, self._data, _GENEROUS, regimes_apart=True)
            scores = [neighbours(mode) for mode in range(draft.modes)]
            if self._family == "shared":
                structures = [
                    search.in_random_order(levels, scored, search.summed(scores), self._random)
                ] * draft.modes
            else:
                structures = [search.in_random_order(levels, scored, each, self._random) for each in scores]
            draft = em.refine(
                em.rewire(draft, self._data, tuple(structures)), self._data, 0, _SHAKE_ITERATIONS
            ).draft
        shaken = em.fit(draft, self._data, self._family, GROWING._replace(from_empty=True))
        return shaken if shaken.score > fit.score and not len(shaken.empty) else fit

    def _settle(self, draft: Draft) -> Fit:
        return em.fit(draft, self._data, self._family, GROWING)

    def _splits(
        self, draft: Draft, expected: Expectation, emitted: Floats, sides: Floats, by: int, staying: float
    ) -> list[tuple[float, tuple[Fit, Ints]]]:
        """Split every mode at once and let the twins settle. Then rate keeping only some of the splits."""
        batch, modes = self._batch, draft.modes
        origin = np.tile(np.arange(modes), 2)
        doubled = draft.take(origin.tolist())
        halves = expected._replace(
            starts=expected.starts[:, origin] / 2,
            moves=np.kron([[staying, 1 - staying], [1 - staying, staying]], expected.moves) / 2,
            weights=expected.weights[origin] * np.concatenate([sides, 1 - sides]),
            doubt=expected.doubt[origin],
        )
        doubled = em.maximise(doubled, em.count(doubled, batch, halves, doubled.packed), batch.units.floor)
        twins = em.refine(doubled, self._data, GROWING.tolerance, _TWIN_ITERATIONS)
        columns = np.concatenate([em.emit(twins.draft.packed, batch), emitted], axis=1)

        def rating(split: Ints) -> float:
            starts, transition, source = _chain_with_splits(twins, split)
            return float(em.log_likelihood(starts, transition, columns.take(source, 1), batch).sum())

        alone = {mode: rating(np.array([mode])) for mode in np.setdiff1d(range(modes), twins.empty % modes)}
        best = np.array(sorted(alone, key=alone.__getitem__, reverse=True))
        splits = [best[place : place + by] for place in range(min(_FINALISTS, len(best) - by + 1))]
        return [(rating(split) if by > 1 else alone[split[0]], (twins, split)) for split in splits]

    def _seeded(self, draft: Draft, expected: Expectation, emitted: Floats) -> Iterator[Draft]:
        """A new mode for rows that no mode explains, which no split would find as they count for nothing.

        A lone surprising row is left to the outlier mixture, so that one sensor's spikes get no mode.
        """
        batch = self._batch
        best = emitted.max(axis=1)
        lost = (batch.read & (expected.weights.sum(axis=0) < 1e-3))[batch.rows]
        wild = (expected.weights * expected.doubt).sum(axis=0) > 0.5 * expected.weights.sum(axis=0)
        low, middle = np.quantile(best[batch.rows][batch.read[batch.rows]], [0.16, 0.5])
        odd = lost | (batch.read & wild & (best < middle - max(_SURPRISE, 2 * (middle - low))))[batch.rows]
        lasting = np.convolve(odd, np.ones(3), "same")[: len(odd)] == 3
        steps = np.flatnonzero(lost | lasting)
        if len(steps) < 3:
            return
        numbers = plain_numbers(draft.levels, batch.values[batch.rows[steps]], batch.units.floor)
        share = len(steps) / (len(batch.rows) + 1)
        rows = np.concatenate([draft.starts, draft.transition, draft.starts[1:]]) * (1 - share)
        rows = np.column_stack([rows, np.full(len(rows), share)])
        seeded = draft.with_networks([*draft.networks, (((),) * len(draft.levels), numbers)])
        yield replace(seeded, starts=rows[:2], transition=rows[2:])


def _chain_with_splits(twins: Fit, split: Ints) -> tuple[Floats, Floats, Ints]:
    """The chain when only some modes keep their twins, and each mode's place among (twins, old modes)."""
    modes = twins.draft.modes // 2
    merged = np.tile(np.arange(modes), 2)
    merged[modes + split] = modes + np.arange(len(split))
    source = np.concatenate([2 * modes + np.arange(modes), modes + split])
    source[split] = split
    merge = np.eye(len(source))[merged]
    starts, moves = twins.totals.starts @ merge, merge.T @ twins.totals.moves @ merge
    return em.probabilities(starts), em.probabilities(moves), source


def _split(draft: Draft, twins: Fit, split: Ints) -> Draft:
    starts, transition, source = _chain_with_splits(twins, split)
    networks = twins.draft.networks + draft.networks
    return replace(
        draft.with_networks([networks[place] for place in source]), starts=starts, transition=transition
    )
