"""POMMStruct's loop: probe the blocks, add a state to the most promising one, and fit again."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from modewatch.models.records import Flags, Floats
from modewatch.offline_training.pomm.phit import (
    Evidence,
    PhitLimits,
    PommDraft,
    PommFit,
    normalised,
    pomm_phit,
)

_OPENING = 0.02
_JITTER = 0.7


class Search(NamedTuple):
    restarts: int
    """n_r: the starts tried in each block probed."""
    blocks: int
    """The most blocks probed for one new state. Beyond it, they are drawn by how much they are used."""
    probe: PhitLimits
    local: PhitLimits
    whole: PhitLimits


def grow(fit: PommFit, evidence: Evidence, search: Search, random: np.random.Generator) -> Iterator[PommFit]:
    """Yield fits of one more state each, for as long as the caller asks."""
    while True:
        probed, local = max(_probe_blocks(fit, evidence, search, random), key=lambda p: p[0].log_likelihood)
        settled = pomm_phit(probed.draft, evidence, search.local, local)
        fit = pomm_phit(settled.draft, evidence, search.whole)
        yield fit


def _probe_blocks(
    fit: PommFit, evidence: Evidence, search: Search, random: np.random.Generator
) -> Iterator[tuple[PommFit, Flags]]:
    letters = fit.draft.letters
    use = fit.expectation.moves.sum(axis=(1, 2)) + 1e-9
    blocks, block_of = np.unique(letters, return_inverse=True)
    shares = np.bincount(block_of, use) / use.sum()
    for letter in random.choice(blocks, min(search.blocks, len(blocks)), replace=False, p=shares):
        inside = use * (letters == letter)
        for restart in range(search.restarts):
            state = int(random.choice(len(letters), p=inside / inside.sum()))
            draft, local = add_state(fit.draft, state, random, in_series=restart % 2 == 0)
            yield pomm_phit(draft, evidence, search.probe, local), local


def add_state(
    draft: PommDraft, state: int, random: np.random.Generator, *, in_series: bool
) -> tuple[PommDraft, Flags]:
    """Add a twin of `state` to its block. Also returns the local moves: into, within and out of it.

    A twin in series follows the state, which narrows the law of the time spent there. One in parallel is an
    alternative to it, which can give that law another hump.
    """
    twin = state + 1
    origin = np.insert(np.arange(len(draft.letters)), twin, state)
    letters, moves, entries = (
        draft.letters[origin],
        draft.moves[origin][:, :, origin],
        draft.entries[:, origin],
    )
    block = letters == letters[state]
    entries[:, [state, twin]] /= 2
    if in_series:
        _put_in_series(moves, state, twin)
    else:
        to_twin = random.uniform(0.1, 0.9, moves.shape[:2])
        to_twin[state], to_twin[twin] = 0.1, 0.9
        moves[:, :, twin] *= to_twin
        moves[:, :, state] *= 1 - to_twin
        moves[[state, twin]] *= random.lognormal(0, _JITTER, moves[:2].shape)
    moves = normalised(moves)
    # Every predecessor of the block may lead to the twin and every successor follow it, trimmed or not.
    moves[:, :, twin] += _OPENING * moves[:, :, block].sum(axis=2) / block.sum()
    moves[twin] += _OPENING * moves[block].mean(axis=0)
    local = (block[:, None] | block)[:, None, :]
    return PommDraft(letters, normalised(moves), entries), local


def _put_in_series(moves: Floats, first: int, second: int) -> None:
    """Share a state's mean stay between it and its twin, so far as a stay of one step each allows."""
    moves[:, :, second] = 0
    stay = moves[first, 0, first]
    leave = min(2 * (1 - stay), 0.9)
    moves[second, 0, first] = 0
    moves[second] = leave * normalised(moves[[second]])[0]
    moves[second, 0, second] = 1 - leave
    # Skipping the twin stays possible, and is likely where the stay was too short to share.
    skip = max(1 - 2 * stay, 0.1) / 2
    moves[first] = skip * moves[second]
    moves[first, 0, first] = max(2 * stay - 1, stay / 4)
    moves[first, 0, second] = leave * (1 - skip) + 1e-9
