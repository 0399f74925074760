"""POMMStruct: learn a POMM's states, moves and probabilities from the passage times in sequences."""

from collections.abc import Iterable, Sequence
from itertools import islice, product
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike

from modewatch.models.errors import InputError
from modewatch.models.pomm.model import Pomm
from modewatch.models.pomm.passages import observe_passages
from modewatch.models.records import Ints
from modewatch.offline_training.pomm.growth import Search, grow
from modewatch.offline_training.pomm.pairs import Pair, PassageEvidence, select_pairs
from modewatch.offline_training.pomm.phit import PhitLimits, PommDraft, PommFit, normalised, pomm_phit

MAX_STATES = 256
_PATIENCE = 3


class Induced(NamedTuple):
    models: tuple[Pomm, ...]
    """EP_0, ..., EP_i, of one more state each. The last is the best fit."""
    log_likelihoods: tuple[float, ...]
    """Each model's weighted log-likelihood of the selected pairs' passages."""
    weights: dict[Pair, float]
    """The selected pairs of letters."""


def pomm_struct(
    sequences: Iterable[ArrayLike],
    *,
    order: int = 1,
    pairs: int | None = None,
    restarts: int = 4,
    tolerance: float = 2e-4,
    max_states: int = 32,
    seed: int = 0,
) -> Induced:
    """Grow a POMM from the Markov chain of this `order` (r), on the `pairs` (p) that the chain fits worst.

    Letters are whole numbers from 0. Growth stops once several new states in a row have together improved
    the log-likelihood by less than the share `tolerance` (epsilon); those states are not returned.
    """
    if min(order, restarts, 1 if pairs is None else pairs) < 1:
        raise InputError("order, pairs and restarts must each be at least 1.")
    sample = _as_letters(sequences)
    chain = markov_chain(sample, order)
    alphabet = sorted(set(chain.letters))
    observed = {(a, b): observe_passages(sample, a, b) for a, b in product(alphabet, repeat=2)}
    weights = select_pairs(chain, observed, pairs)
    evidence = PassageEvidence(observed, weights)
    entries = np.zeros((alphabet[-1] + 1, len(chain.letters)))
    entries[alphabet] = [chain.entry(letter) for letter in alphabet]
    search = Search(restarts, len(alphabet), PhitLimits(25, trims=0), PhitLimits(50, trims=1), PhitLimits())
    first = pomm_phit(
        PommDraft(np.array(chain.letters), chain.transition[:, None], entries), evidence, search.whole
    )
    fits, kept = [first], 1
    growth = grow(first, evidence, search, np.random.default_rng(seed))
    for fit in islice(growth, max(max_states - len(chain.letters), 0)):
        fits.append(fit)
        best = fits[kept - 1].log_likelihood
        if fit.log_likelihood - best > tolerance * max(abs(best), 1):
            kept = len(fits)
        elif len(fits) - kept == _PATIENCE:
            break
    opening = np.bincount([s[0] for s in sample if s[0] in alphabet] or alphabet, minlength=len(entries))
    return Induced(
        tuple(_as_pomm(fit, opening) for fit in fits[:kept]),
        tuple(fit.log_likelihood for fit in fits[:kept]),
        weights,
    )


def markov_chain(sequences: Sequence[Ints], order: int = 1) -> Pomm:
    """The likeliest Markov chain of this order, as a POMM with one state for each run of `order` letters."""
    windows = [sliding_window_view(sequence, order) for sequence in sequences if len(sequence) > order]
    if not windows:
        raise InputError(f"no sequence has more than {order} letters. Give longer ones, or lower the order.")
    # Reversed, so that states come in the order of the letter they emit: the newest.
    contexts, states = np.unique(np.vstack(windows)[:, ::-1], axis=0, return_inverse=True)
    size = len(contexts)
    if size > MAX_STATES:
        raise InputError(f"a chain of order {order} needs {size} states, over {MAX_STATES}. Lower the order.")
    counts, start = np.zeros((size, size)), np.zeros(size)
    for path in np.split(states, np.cumsum([len(window) for window in windows])[:-1]):
        start[path[0]] += 1
        np.add.at(counts, (path[:-1], path[1:]), 1)
    # Nothing follows a state that is seen only where sequences end, so it starts afresh.
    counts[~counts.any(axis=1)] = start
    return Pomm(
        letters=tuple(contexts[:, 0].tolist()), start=start / start.sum(), transition=normalised(counts)
    )


def _as_letters(sequences: Iterable[ArrayLike]) -> list[Ints]:
    sample = [array for sequence in sequences if (array := np.asarray(sequence)).size]
    if any(s.ndim != 1 or s.dtype.kind not in "iu" or s.min() < 0 or s.max() >= MAX_STATES for s in sample):
        raise InputError(
            f"each sequence must be a list of letters: whole numbers from 0 to {MAX_STATES - 1}."
        )
    return [sequence.astype(np.int64) for sequence in sample]


def _as_pomm(fit: PommFit, opening: Ints) -> Pomm:
    draft = fit.draft
    start = opening @ draft.entries / opening.sum()
    return Pomm(letters=tuple(draft.letters.tolist()), start=start, transition=draft.moves[:, 0])
