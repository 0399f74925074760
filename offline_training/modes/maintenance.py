"""Adding maintenance to the modes: how likely it is from each, and where it leads."""

import numpy as np

from modewatch.models.chain import Chain
from modewatch.models.hmm.emissions import Emissions
from modewatch.models.hmm.inference import smooth
from modewatch.models.hmm.lags import with_lags
from modewatch.models.hmm.model import Hmm
from modewatch.models.records import Flags, Floats, Ints
from modewatch.offline_training.histories.sequences import SequenceBounds

_PRIOR_EVENTS = 0.05
_HIGHEST_HAZARD = 0.99
_ROUNDS = 4


def fit_chain(hmm: Hmm, encoded: Floats, bounds: SequenceBounds, kinds: int) -> tuple[Chain, Floats]:
    """The chain, and the occupancy (N, K) of the sequences' steps given where maintenance came.

    The hazards are fitted by EM. A sequence that was censored counts as survival at each of its steps.
    """
    emissions = Emissions(hmm).log_likelihoods(with_lags(hmm.lags, encoded, bounds.offsets))
    occupancy = smooth(hmm.start, hmm.transition, emissions, bounds.offsets).occupancy
    modes = tuple(range(hmm.modes))
    if not kinds:
        none = {"exits": np.empty((hmm.modes, 0)), "resets": np.empty(0)}
        return Chain(
            modes=modes, start=hmm.start, midlife=hmm.start, transition=hmm.transition, **none
        ), occupancy
    closed = _flags(bounds.closed_by, kinds)
    ended = np.flatnonzero(closed.any(axis=1))
    for _ in range(_ROUNDS):
        exits = fit_exits(occupancy, bounds, kinds)
        informed = emissions + np.log1p(-exits.sum(axis=1))
        last = bounds.offsets[ended + 1] - 1
        informed[last] = emissions[last] + np.log(closed[ended] @ exits.T)
        occupancy = smooth(hmm.start, hmm.transition, informed, bounds.offsets).occupancy
    first, last_steps = occupancy[bounds.offsets[:-1]], occupancy[bounds.offsets[1:] - 1]
    midlife = _smoothed(occupancy.sum(axis=0), np.full(hmm.modes, 1 / hmm.modes))
    renewed = bounds.new | (bounds.opened_by != 0)
    afresh = _smoothed(first[renewed].sum(axis=0), midlife)
    resets = []
    for opened in _flags(bounds.opened_by, kinds).T:
        after = _smoothed(first[opened].sum(axis=0), afresh)
        follows = np.flatnonzero(opened[1:] & (bounds.closed_by[:-1] != 0))
        resets.append(_smoothed(last_steps[follows].T @ first[follows + 1], after))
    chain = Chain(
        modes=modes,
        start=_smoothed(first[bounds.new].sum(axis=0), afresh),
        midlife=midlife,
        transition=hmm.transition,
        exits=fit_exits(occupancy, bounds, kinds),
        resets=np.array(resets),
    )
    return chain, occupancy


def fit_exits(occupancy: Floats, bounds: SequenceBounds, kinds: int, known: Flags | None = None) -> Floats:
    """(K, kinds) each kind's chance after a step in each mode, from the steps that are `known`."""
    if known is not None:
        occupancy = occupancy * known[:, None]
    events = occupancy[bounds.offsets[1:] - 1].T @ _flags(bounds.closed_by, kinds)
    exposure = occupancy.sum(axis=0)[:, None]
    # The prior is spread by exposure, so that it adds the same small hazard to every mode.
    exits = (events + _PRIOR_EVENTS * (exposure + 1) / (exposure + 1).sum()) / (exposure + 1)
    result: Floats = exits / np.maximum(exits.sum(axis=1, keepdims=True) / _HIGHEST_HAZARD, 1.0)
    return result


def _flags(marks: Ints, kinds: int) -> Flags:
    flags: Flags = (marks[:, None] >> np.arange(kinds)) & 1 != 0
    return flags


def _smoothed(counts: Floats, prior: Floats) -> Floats:
    total = counts + prior
    result: Floats = total / total.sum(axis=-1, keepdims=True)
    return result
