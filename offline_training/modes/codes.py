"""Modes for a log that holds only event or alarm codes: the codes themselves."""

import numpy as np

from modewatch.models.errors import InputError
from modewatch.models.hmm.model import Hmm, Network, ProbabilityTable
from modewatch.offline_training.modes.sequences import Sequences

_MISREAD = 1e-6
_IMAGINED_STEPS = 0.5


def code_modes(sequences: Sequences) -> Hmm:
    """Mode k emits code k all but surely, so phases fitted to these modes are a POMM over the codes."""
    if len(sequences.levels) != 1 or not sequences.levels[0]:
        raise InputError(
            "modes can be codes only where the one sensor is categorical. Learn the modes instead."
        )
    size = sequences.levels[0]
    codes = np.nan_to_num(sequences.values[:, 0], nan=-1).astype(np.int64)
    known = codes >= 0
    opens = np.isin(np.arange(len(codes)), sequences.offsets)
    shares = np.bincount(codes[known], minlength=size) + 1.0
    imagined = _IMAGINED_STEPS * shares / shares.sum()
    starts = np.bincount(codes[known & opens], minlength=size) + imagined
    follows = np.flatnonzero(known[:-1] & known[1:] & ~opens[1:])
    moves = np.bincount(codes[follows] * size + codes[follows + 1], minlength=size**2).reshape(size, size)
    transition, emissions = (
        weights / weights.sum(axis=1, keepdims=True)
        for weights in (moves + imagined, np.eye(size) + _MISREAD)
    )
    return Hmm(
        levels=sequences.levels,
        start=starts / starts.sum(),
        transition=transition,
        networks=tuple(
            Network(nodes=(ProbabilityTable(parents=(), probabilities=row[None]),)) for row in emissions
        ),
    )
