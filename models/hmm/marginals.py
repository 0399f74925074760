"""The likelihood of one row in one mode, whatever is missing from it, by bucket elimination."""

from typing import NamedTuple

import numpy as np

from modewatch.models.compiled import inlined, lean
from modewatch.models.hmm.gaussian import COUPLING, log_density
from modewatch.models.hmm.packing import END, IMPOSSIBLE, RATE, Packed, cell
from modewatch.models.hmm.vectorising import decay
from modewatch.models.records import Floats, Ints

FARTHEST = 1e100
"""Readings are clipped here, so that their squares stay finite."""


class Workspace(NamedTuple):
    row: Floats
    """(D,) the readings, NaN where missing or never seen."""
    codes: Ints
    """(D,) the categories. Those of missing variables run through their values, and rest at 0."""
    messages: Floats
    scratch: Floats


def workspace(packed: Packed) -> Workspace:
    count, size = len(packed.levels), packed.offsets[:, -1].max()
    return Workspace(
        np.zeros(count), np.zeros(count, np.int64), np.zeros(size), np.zeros((COUPLING + count, count))
    )


@lean
def load_row(packed: Packed, values: Floats, index: int, work: Workspace) -> float:
    """Put a row in the workspace. Returns the log probability that just these categories are new ones."""
    novelty = 0.0
    for variable in range(len(packed.levels)):
        value, level = values[index, variable], packed.levels[variable]
        work.codes[variable] = 0
        if np.isnan(value):
            pass
        elif level:
            rate, seen = packed.outliers[RATE, variable], 0 <= value < level
            if rate:
                novelty += np.log(1 - rate if seen else rate)
            if seen:
                work.codes[variable] = int(value)
            else:
                value = np.nan
        else:
            value = min(max(value, -FARTHEST), FARTHEST)
        work.row[variable] = value
    return novelty


@inlined
def _next_values(scopes: Ints, mode: int, factor: int, levels: Ints, row: Floats, codes: Ints) -> bool:
    """Count on through the values of the missing variables in a scope. False once they are back at 0."""
    more = False
    for place in range(scopes.shape[2]):
        variable = scopes[mode, factor, place]
        if not more and variable != END and np.isnan(row[variable]):
            more = codes[variable] + 1 < levels[variable]
            codes[variable] = codes[variable] + 1 if more else 0
    return more


@inlined
def bucket_total(packed: Packed, mode: int, bucket: int, codes: Ints, messages: Floats) -> float:
    """The sum of the bucket's log factors at the present codes."""
    total = 0.0
    for place in range(packed.buckets.shape[2]):
        factor = packed.buckets[mode, bucket, place]
        if factor == END:
            break
        at = packed.offsets[mode, factor] + cell(packed.scopes, mode, factor, packed.levels, codes)
        total += packed.numbers[mode, at] if factor < len(codes) else messages[at]
    return total


@lean
def marginal(packed: Packed, mode: int, work: Workspace) -> float:
    """log p(the loaded row | mode). The messages are left in the workspace."""
    levels, scopes, offsets = packed.levels, packed.scopes, packed.offsets
    row, codes, messages, scratch = work
    count, more = len(levels), True
    while more:
        density = log_density(packed, mode, row, codes, scratch)
        at = offsets[mode, 2 * count] + cell(scopes, mode, 2 * count, levels, codes)
        messages[at] = density if IMPOSSIBLE < density < np.inf else IMPOSSIBLE
        more = _next_values(scopes, mode, 2 * count, levels, row, codes)
    for turn in range(count):
        variable = packed.order[mode, turn]
        more = levels[variable] > 0
        while more:
            total = bucket_total(packed, mode, variable, codes, messages)
            if np.isnan(row[variable]):
                shares = 1.0
                for code in range(1, levels[variable]):
                    codes[variable] = code
                    term = bucket_total(packed, mode, variable, codes, messages)
                    smaller = decay(-abs(term - total))
                    shares = shares * smaller + 1 if term > total else shares + smaller
                    total = max(term, total)
                total += np.log(shares)
                codes[variable] = 0
            factor = count + variable
            messages[offsets[mode, factor] + cell(scopes, mode, factor, levels, codes)] = total
            more = _next_values(scopes, mode, factor, levels, row, codes)
    return bucket_total(packed, mode, count, codes, messages)
