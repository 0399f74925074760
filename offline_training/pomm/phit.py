"""POMMPHit: expectation-maximisation of a POMM's probabilities, with trimming of its least used moves."""

from typing import NamedTuple, Protocol

import numpy as np

from modewatch.models.records import Flags, Floats, Ints

_STRIDE_GROWTH = 1.6
_LONGEST_STRIDE = 64.0
_LEAST_PROBABILITY = 1e-30
_TRIMMED_SHARE = 0.25


class PommDraft(NamedTuple):
    """A POMM being fitted. Its states are in the order of their letters, and a zero is a trimmed move."""

    letters: Ints
    """(P,)"""
    moves: Floats
    """(P, layers, P) A. Each state's sum to 1. Layer 0 is a plain step; others pass through an event."""
    entries: Floats
    """(E, P) sigma: distributions from which the evidence starts its passages or paths."""


class ExpectedCounts(NamedTuple):
    log_likelihood: float
    moves: Floats
    """N: the expected uses of each move, which is also the gradient by its logarithm."""
    entries: Floats
    """S: the same for the entries."""


class Evidence(Protocol):
    def expect(self, draft: PommDraft) -> ExpectedCounts: ...


class PommFit(NamedTuple):
    draft: PommDraft
    expectation: ExpectedCounts
    climbs: tuple[tuple[float, ...], ...]
    """The log-likelihood at each iteration, in one run from each trim to the next."""

    @property
    def log_likelihood(self) -> float:
        return self.expectation.log_likelihood


class PhitLimits(NamedTuple):
    iterations: int = 300
    """The most expectation steps between two trims."""
    tolerance: float = 1e-6
    """The relative gain in log-likelihood under which a climb stops."""
    trims: int = 6
    """The most attempts to trim."""
    trim_loss: float = 2e-5
    """The share of the log-likelihood that trimming may cost in all."""


def pomm_phit(
    draft: PommDraft, evidence: Evidence, limits: PhitLimits, local: Flags | None = None
) -> PommFit:
    """Climb, then drop the least used moves and climb again for as long as that costs next to nothing.

    `local` (P, 1, P) limits both to some moves. The others keep their probabilities.
    """
    free = np.broadcast_to(True if local is None else local, draft.moves.shape)
    fit = _climb(draft, evidence, limits, free)
    floor = fit.log_likelihood - limits.trim_loss * abs(fit.log_likelihood)
    share = _TRIMMED_SHARE
    for _ in range(limits.trims):
        trimmed = _trim(fit, free, share)
        if trimmed is None:
            break
        attempt = _climb(trimmed, evidence, limits, free)
        if attempt.log_likelihood >= floor:
            fit = attempt._replace(climbs=fit.climbs + attempt.climbs)
        else:
            share /= 3
    return fit


def normalised(weights: Floats) -> Floats:
    """Scale each item along the first axis to a sum of 1. One that is all zeros stays so."""
    totals = weights.sum(axis=tuple(range(1, weights.ndim)), keepdims=True)
    shares: Floats = weights / np.where(totals > 0, totals, 1)
    return shares


def _climb(draft: PommDraft, evidence: Evidence, limits: PhitLimits, free: Flags) -> PommFit:
    """EM whose steps lengthen while they pay. A long step that loses is thrown away, so it never descends."""
    expectation = evidence.expect(draft)
    climb, stride = [expectation.log_likelihood], 1.0
    every_entry = np.ones(draft.entries.shape, np.bool_)
    for _ in range(limits.iterations):
        proposal = PommDraft(
            draft.letters,
            _maximise(draft.moves, expectation.moves, free, stride),
            _maximise(draft.entries, expectation.entries, every_entry, stride),
        )
        proposed = evidence.expect(proposal)
        gain = proposed.log_likelihood - expectation.log_likelihood
        if stride > 1 and not gain > 0:
            stride = 1.0
            continue
        draft, expectation = proposal, proposed
        climb.append(expectation.log_likelihood)
        if stride > 1 and gain <= limits.tolerance * abs(expectation.log_likelihood):
            break
        stride = min(stride * _STRIDE_GROWTH, _LONGEST_STRIDE)
    return PommFit(draft, expectation, (tuple(climb),))


def _maximise(old: Floats, counts: Floats, free: Flags, stride: float) -> Floats:
    """Share the free probability of each row by its counts, going `stride` times as far in logarithms."""
    axes = tuple(range(1, old.ndim))
    free = free & (old > 0)
    before = normalised(old * free)
    after = normalised(counts * free)
    after = np.where(after.any(axis=axes, keepdims=True), after, before)
    ratio = np.clip(after / np.where(free, before, 1), 0.01, 100)
    # Only trimming may remove a move: one that underflowed could never come back.
    shares = np.maximum(normalised(after * ratio ** (stride - 1)), _LEAST_PROBABILITY)
    return np.where(free, shares * (old * free).sum(axis=axes, keepdims=True), old)


def _trim(fit: PommFit, free: Flags, share: float) -> PommDraft | None:
    """Drop this share of the free moves, least used first. Each state keeps its likeliest move."""
    moves = fit.draft.moves
    candidates = np.flatnonzero(free & (moves > 0) & (moves < moves.max(axis=(1, 2), keepdims=True)))
    if not len(candidates):
        return None
    ranked = candidates[np.argsort(fit.expectation.moves.flat[candidates], kind="stable")]
    kept = moves.copy()
    kept.flat[ranked[: max(1, int(share * len(ranked)))]] = 0
    return fit.draft._replace(moves=normalised(kept))
