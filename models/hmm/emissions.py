"""From rows of readings to the matrix of log-likelihoods, which is all that inference sees."""

import numpy as np

from modewatch.models.compiled import lean
from modewatch.models.hmm.blocks import fill_complete_rows, lanes_for
from modewatch.models.hmm.marginals import Workspace, load_row, marginal, workspace
from modewatch.models.hmm.model import Hmm
from modewatch.models.hmm.packing import Packed, pack
from modewatch.models.records import Flags, Floats

_UNWANTED = np.empty((0, 0), np.bool_)


class Emissions:
    """A model's networks, ready to score rows. Threads may share one."""

    def __init__(self, hmm: Hmm) -> None:
        self._packed = pack(hmm)

    def log_likelihoods(self, values: Floats) -> Floats:
        """log p(row | mode), (N, K), for rows (N, D) of readings and category codes.

        NaN is a missing reading and is summed out exactly, so a row of them scores 0. A code outside a
        variable's categories, such as -1, is a category never seen, and favours no mode. Results are
        finite, and a row's bits do not depend on the rows around it.

        A model with lags takes the rows (N, D + L) of `with_lags`, and gives log p(readings | lags, mode).
        """
        values = np.require(values, np.float64, ["C", "W"])
        if values.ndim != 2 or values.shape[1] != len(self._packed.levels):
            raise ValueError(f"expected rows of {len(self._packed.levels)} values, not {values.shape}")
        return score_rows(self._packed, values)


def score_rows(packed: Packed, values: Floats, doubt: Flags = _UNWANTED) -> Floats:
    """log p(row | mode). If given, `doubt` (K, N) flags rows that are incomplete or probably wild."""
    out = np.empty((len(values), len(packed.order)))
    left = np.zeros(len(values), np.bool_)
    fill_complete_rows(packed, values, out, doubt, left, lanes_for(values))
    # Called apart, so that a user whose rows are all complete never waits for it to compile.
    if left.any():
        _fill_other_rows(packed, values, out, doubt, left, workspace(packed))
        if packed.scored < len(packed.levels):
            _condition_on_lags(packed, values, out, left, workspace(packed))
    return out


@lean
def _fill_other_rows(
    packed: Packed, values: Floats, out: Floats, doubt: Flags, left: Flags, work: Workspace
) -> None:
    # One mode at a time, so that the processor learns the branches of its network.
    for mode in range(len(packed.order)):
        for index in range(len(values)):
            if not left[index]:
                continue
            novelty, empty = load_row(packed, values, index, work), True
            for value in work.row[: packed.scored]:
                empty &= np.isnan(value)
            out[index, mode] = novelty if empty else novelty + marginal(packed, mode, work)
            if doubt.size:
                doubt[mode, index] = True


@lean
def _condition_on_lags(packed: Packed, values: Floats, out: Floats, left: Flags, work: Workspace) -> None:
    """Turn log p(readings, lags | mode) into log p(readings | lags, mode)."""
    for mode in range(len(packed.order)):
        for index in range(len(values)):
            if not left[index]:
                continue
            load_row(packed, values, index, work)
            read = lagged = False
            for variable in range(packed.scored):
                read |= not np.isnan(work.row[variable])
                work.row[variable], work.codes[variable] = np.nan, 0
            for value in work.row[packed.scored :]:
                lagged |= not np.isnan(value)
            if read and lagged:
                out[index, mode] -= marginal(packed, mode, work)
