"""Holding data out: whole machines, or the future of a small fleet."""

from typing import NamedTuple

import numpy as np

from modewatch.models.records import Flags, Floats, Ints

FOLDS = 5
_LARGE_FLEET = 9
_LIVES_EACH = 5
_FIRST_CUT = 0.35
"""The share of each history that the earliest forward fold learns from."""


class Fold(NamedTuple):
    """For each machine: training knows its history up to `cut`, and is tested from there up to `stop`."""

    cut: Floats
    stop: Floats

    def trains(self, machine: Ints, time: Floats) -> Flags:
        return time <= self.cut[machine]

    def tests(self, machine: Ints, time: Floats) -> Flags:
        return (time > self.cut[machine]) & (time <= self.stop[machine])


def everything(machines: int) -> Fold:
    return Fold(np.full(machines, np.inf), np.full(machines, np.inf))


def thinned(rows: Ints, most: int) -> Ints:
    return rows[:: 1 + len(rows) // most]


def make_folds(machine: Ints, time: Floats, events: Ints, seed: int) -> tuple[list[Fold], str]:
    """Folds over readings sorted by machine and time, and their description. `events` is per machine."""
    machines, sizes = len(events), np.bincount(machine, minlength=len(events))
    # One long history beside many stubs is still about one machine.
    fleet = sizes.sum() ** 2 / np.sum(sizes.astype(np.float64) ** 2)
    # A machine's future can be held out only where its past already holds several lives.
    if fleet >= _LARGE_FLEET or (np.count_nonzero(events) > 1 and events.sum() < _LIVES_EACH * fleet):
        count = min(FOLDS, machines)
        # Dealing the machines out in order of their events gives each fold its share of rare failures.
        order = np.lexsort((np.random.default_rng(seed).random(machines), events))
        fold = np.empty(machines, np.int64)
        fold[order] = np.arange(machines) % count
        cuts = [np.where(fold == held, -np.inf, np.inf) for held in range(count)]
        return [Fold(cut, np.full(machines, np.inf)) for cut in cuts], f"{count} folds of whole machines"
    starts = np.searchsorted(machine, np.arange(machines))
    cuts = [
        time[np.minimum(starts + (share * (sizes - 1)).astype(np.int64), len(time) - 1)]
        for share in np.linspace(_FIRST_CUT, 1.0, FOLDS + 1)
    ]
    return [Fold(cuts[index], cuts[index + 1]) for index in range(FOLDS)], f"{FOLDS} folds forward in time"
