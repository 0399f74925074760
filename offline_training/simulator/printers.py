"""A fleet of simulated printers, logged as readings or as one row per maintenance interval."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from modewatch.models.errors import InputError
from modewatch.models.records import Flags, Floats
from modewatch.models.schema.layout import Layout
from modewatch.offline_training.logs.writing import Labels, TableColumn, Times
from modewatch.offline_training.simulator import nozzles
from modewatch.offline_training.simulator.nozzles import (
    AGE,
    KIND,
    LOGGED,
    MODE,
    TICK,
    TICKS_PER_DAY,
    WORKLOAD,
)

Shape = Literal["readings", "intervals"]
FEATURES = ("interval", "workload", "spits", *nozzles.COLOURS)
START = 1_736_121_600
"""Monday 6 January 2025, at midnight UTC."""
DEFAULT_PRINTERS = 12
DEFAULT_DAYS = {"readings": 30, "intervals": 365}
MAX_TICKS = 25_000_000
_TICKS_PER_INTERVAL = 65
_DROPOUT = 0.005
_DECIMALS = 3

# The columns of a printer's log, around its features.
_TIME, _FEATURES, _KIND, _MODE, _REMAINING = 0, slice(1, 8), 8, 9, 10


def simulate_printers(
    *,
    printers: int | None = None,
    days: float | None = None,
    rows: int | Sequence[int] | None = None,
    shape: Shape = "readings",
    seed: int = 0,
    truth: bool = False,
) -> dict[str, TableColumn]:
    """The columns of a log, sorted by printer and time.

    Its length is `days`, or `rows`: one count for all printers, or one each. A printer's history depends
    on the seed and its number alone, so a longer or larger log extends a smaller one.
    """
    counts = _row_counts(printers, days, rows)
    ticks = math.ceil(min((DEFAULT_DAYS[shape] if days is None else days) * TICKS_PER_DAY, MAX_TICKS + 1))
    per_row = 1 if shape == "readings" else _TICKS_PER_INTERVAL
    if sum(max(ticks if count is None else count * per_row, TICKS_PER_DAY) for count in counts) > MAX_TICKS:
        raise InputError(
            f"the simulator stops at {MAX_TICKS // TICKS_PER_DAY:,} printer-days, which is about "
            f"{MAX_TICKS // per_row:,} rows. Ask for fewer printers, days or rows."
        )
    if seed < 0:
        raise InputError("--seed must be 0 or more.")
    logs = [_printer_log(seed, number, shape, ticks, count) for number, count in enumerate(counts)]
    machine = np.repeat(np.arange(len(logs)), [len(log) for log in logs])
    table = np.concatenate(logs).T
    names = tuple(f"printer-{number + 1:02d}" for number in range(len(logs)))
    columns: dict[str, TableColumn] = {
        "machine": Labels(machine, names),
        "time": Times(table[_TIME], Layout(timestamps=True)),
        **dict(zip(FEATURES, table[_FEATURES], strict=True)),
        "maintenance": Labels(table[_KIND].astype(np.int64) - 1, nozzles.KINDS),
    }
    if truth:
        columns["true_mode"] = Labels(table[_MODE].astype(np.int64), nozzles.MODES)
        columns["true_remaining"] = table[_REMAINING]
    return columns


def _row_counts(
    printers: int | None, days: float | None, rows: int | Sequence[int] | None
) -> list[int | None]:
    """Each printer's number of rows, or None where the days decide."""
    given = [] if rows is None else [rows] if isinstance(rows, int) else list(rows)
    if days is not None and given:
        raise InputError("--days and --rows both set the log's length. Give one of them.")
    for option, value in [("--printers", printers), ("--days", days), *(("--rows", row) for row in given)]:
        if value is not None and not value > 0:
            raise InputError(f"{option} must be more than 0, not {value}.")
    if len(given) > 1:
        if printers not in (None, len(given)):
            raise InputError(
                f"--rows has {len(given)} counts for {printers} printers. Give one, or one each."
            )
        return list(given)
    if (printers or 0) > MAX_TICKS // TICKS_PER_DAY:
        raise InputError(f"--printers must be at most {MAX_TICKS // TICKS_PER_DAY:,}.")
    return [given[0] if given else None] * (printers or DEFAULT_PRINTERS)


def _printer_log(seed: int, number: int, shape: Shape, ticks: int, rows: int | None) -> Floats:
    physics, dropouts = np.random.default_rng([seed, number]).spawn(2)
    history = _long_history(physics, shape, ticks, rows)
    events = np.flatnonzero(history[:, KIND])
    logged = np.flatnonzero(_is_row(history, shape))
    if shape == "readings":
        logged = logged[logged < ticks] if rows is None else logged[:rows]
        features = history[logged][:, [AGE, *range(MODE)]]
        features[history[logged, LOGGED] == 0] = np.nan
        following = events[np.searchsorted(events, logged)]
    else:
        # The first interval began before the history did, so its totals would be short.
        bounds = logged[logged < ticks] if rows is None else logged[: rows + 1]
        logged, following = bounds[1:], events[2 : len(bounds) + 1]
        totals = np.diff(np.cumsum(history[:, :MODE], axis=0)[bounds], axis=0)
        features = np.column_stack([history[logged, AGE], totals / np.diff(bounds)[:, None]])
        features[:, 1 + WORKLOAD] = totals[:, WORKLOAD]
    features[:, 1:][dropouts.random(features[:, 1:].shape) < _DROPOUT] = np.nan
    return np.column_stack(
        [
            START + TICK * logged,
            features.round(_DECIMALS),
            history[logged, KIND],
            history[logged, MODE],
            TICK * (following - logged),
        ]
    )


def _is_row(history: Floats, shape: Shape) -> Flags:
    """Maintenance is always on record, even when the readings around it are lost."""
    maintained: Flags = history[:, KIND] > 0
    return maintained | (history[:, LOGGED] > 0) if shape == "readings" else maintained


def _long_history(random: np.random.Generator, shape: Shape, ticks: int, rows: int | None) -> Floats:
    """A history that runs on to the maintenance after the log ends, so that the truth is always known."""
    blocks = []
    elapsed = logged = 0
    for block in nozzles.history(random):
        blocks.append(block)
        complete = elapsed >= ticks if rows is None else logged > rows
        if complete and block[:, KIND].any():
            break
        elapsed += len(block)
        logged += int(_is_row(block, shape).sum())
    return np.concatenate(blocks)
