"""Turn rows with missing or wild readings into weighted complete rows, which is all the M step reads.

A completed row ends with a 1. The doubt that remains about a continuous reading is carried by further
rows that end with a 0: their outer products add up to its covariance. So weighted sums of products over
the completed rows are EM's expected statistics for any family, also one that the network lacks so far.
"""

from typing import NamedTuple

import numpy as np

from modewatch.models.compiled import lean
from modewatch.models.hmm.gaussian import (
    COUPLING,
    FILLED,
    SLOPE,
    WILD,
    clean_log_density,
    log_density,
)
from modewatch.models.hmm.marginals import Workspace, bucket_total, load_row, marginal, workspace
from modewatch.models.hmm.packing import Packed, cell
from modewatch.models.hmm.vectorising import decay
from modewatch.models.records import Floats, Ints

# Missing categories are listed in full up to this many joint values. Those beyond are drawn instead.
_MOST_COMPLETIONS = 8
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


class Completed(NamedTuple):
    rows: Floats
    """(M, D + 1)"""
    weights: Floats
    """(M,)"""
    wild: Floats
    """(D,) the weight of the readings that were set aside as wild."""


def complete(packed: Packed, mode: int, values: Floats, which: Ints, weights: Floats) -> Completed:
    """Complete some rows of `values` by their law in a mode. `weights` has one entry for each of them."""
    missing = np.isnan(values[which])
    completions = np.exp(
        np.minimum(missing @ np.log(np.maximum(packed.levels, 1)), np.log(_MOST_COMPLETIONS))
    )
    room = int(completions.round() @ (2 + missing[:, packed.levels == 0].sum(axis=1)))
    out = Completed(np.empty((room, values.shape[1] + 1)), np.empty(room), np.zeros(values.shape[1]))
    used = _complete_rows(packed, mode, values, which, weights, workspace(packed), out, 0)
    return Completed(out.rows[:used], out.weights[:used], out.wild)


@lean
def _complete_rows(
    packed: Packed,
    mode: int,
    values: Floats,
    which: Ints,
    weights: Floats,
    work: Workspace,
    out: Completed,
    used: int,
) -> int:
    """Write from row `used` on, and return how many rows are then used."""
    for place in range(len(which)):
        load_row(packed, values, which[place], work)
        completions, unknown = 1, False
        for turn in range(len(packed.levels) - 1, -1, -1):
            variable = packed.order[mode, turn]
            if packed.levels[variable] and np.isnan(work.row[variable]):
                unknown = True
                if completions * packed.levels[variable] <= _MOST_COMPLETIONS:
                    completions *= packed.levels[variable]
        if unknown:
            marginal(packed, mode, work)
        for completion in range(completions):
            share = _choose_categories(packed, mode, work, completion, which[place]) if unknown else 1.0
            used = _write_readings(packed, mode, work, share * weights[place], out, used)
    return used


@lean
def _choose_categories(packed: Packed, mode: int, work: Workspace, completion: int, seed: int) -> float:
    """Set the missing codes, last summed out first. Returns the probability of those that were listed."""
    share, listed = 1.0, 1
    state = np.uint64(seed * _MOST_COMPLETIONS + completion + 1) * _GOLDEN
    for turn in range(len(packed.levels) - 1, -1, -1):
        variable = packed.order[mode, turn]
        level = packed.levels[variable]
        if not level or not np.isnan(work.row[variable]):
            continue
        message = len(packed.levels) + variable
        at = packed.offsets[mode, message] + cell(packed.scopes, mode, message, packed.levels, work.codes)
        if listed * level <= _MOST_COMPLETIONS:
            work.codes[variable] = completion // listed % level
            share *= decay(
                bucket_total(packed, mode, variable, work.codes, work.messages) - work.messages[at]
            )
            listed *= level
            continue
        # The draw is a hash of the row, so that EM sees the same one each time and can settle.
        state = (state ^ (state >> np.uint64(31))) * _GOLDEN
        draw = (state >> np.uint64(11)) * 2.0**-53
        for code in range(level):
            work.codes[variable] = code
            draw -= decay(bucket_total(packed, mode, variable, work.codes, work.messages) - work.messages[at])
            if draw < 0:
                break
    return share


@lean
def _write_readings(
    packed: Packed, mode: int, work: Workspace, weight: float, out: Completed, used: int
) -> int:
    """Write the row at its expected readings, then one row of doubt for each that is missing or wild."""
    levels, (row, codes, _, scratch) = packed.levels, work
    count, wild, reading = len(levels), -1, 0.0
    log_density(packed, mode, row, codes, scratch)
    for variable in range(count):
        if scratch[WILD, variable] > 0.5:
            wild, reading = variable, row[variable]
    if wild >= 0:
        out.wild[wild] += weight
        row[wild] = np.nan
        clean_log_density(packed, mode, row, codes, scratch)
    for source in range(-1, count):
        if source >= 0 and (levels[source] or not np.isnan(row[source])):
            continue
        written = out.rows[used]
        for variable in range(count - 1, -1, -1):
            written[variable] = 0.0
            if levels[variable] or not np.isnan(row[variable]):
                continue
            pivot = scratch[COUPLING + variable, variable]
            pull = -scratch[SLOPE, variable] if source < 0 else np.sqrt(pivot) * (variable == source)
            for later in range(variable + 1, count):
                pull -= scratch[COUPLING + variable, later] * written[later]
            written[variable] = pull / pivot
        for variable in range(count):
            if levels[variable]:
                written[variable] = codes[variable]
            elif source < 0:
                written[variable] += scratch[FILLED, variable]
        written[count], out.weights[used] = source < 0, weight
        used += 1
    if wild >= 0:
        row[wild] = reading
    return used
