"""How histories end: in a failure that the log marks, in one that it leaves unsaid, or still running."""

from dataclasses import replace

import numpy as np

from modewatch.models.errors import InputError
from modewatch.models.schema.layout import DEFAULT_KIND, FAILURE_KIND, MAX_KINDS
from modewatch.models.schema.marks import find_kind
from modewatch.models.schema.spelling import counted, listed, name_key, natural_order
from modewatch.offline_training.logs.log import Log


def final_kinds(log: Log) -> list[int]:
    """The kinds of maintenance that end a machine's history, since readings hardly ever follow them."""
    events, read = log.events, np.flatnonzero(log.events.reads)
    last_readings = np.full(len(log.machines), -1)
    last_readings[events.machine[read]] = read
    marked = np.flatnonzero(events.marks)
    last, kinds = marked >= last_readings[events.machine[marked]], []
    for kind, name in enumerate(log.layout.kinds):
        own = last[events.marks[marked] >> kind & 1 == 1]
        # One visit may fall on a last row by chance.
        if own.sum() >= max(0.8 * len(own), 1 if "fail" in name_key(name) else 2):
            kinds.append(kind)
    return kinds


def ended_in_failure(log: Log, *, training: bool) -> Log:
    """With a failure on each machine's last row, unless the log says itself which machines failed."""
    if kinds := final_kinds(log):
        ended = log.events.marks & sum(1 << kind for kind in kinds) != 0
        running = len(log.machines) - len(np.unique(log.events.machine[ended]))
        note = (
            f"The log marks how histories end, with {listed([log.layout.kinds[kind] for kind in kinds])}. "
            f"It leaves {counted(running, 'machine')} still running."
        )
        return replace(log, notes=(*log.notes, note))
    if training and FAILURE_KIND not in map(name_key, log.layout.kinds):
        log = _with_failure_kind(log)
    for name in (FAILURE_KIND, DEFAULT_KIND):
        if (kind := find_kind(name, log.layout.kinds)) is not None:
            log.events.marks[np.flatnonzero(np.diff(log.events.machine, append=-1))] |= 1 << kind
            return replace(log, final_marks=1 << kind)
    raise InputError(
        f"--run-to-failure needs a model that knows one kind of maintenance, or one named {FAILURE_KIND!r}. "
        "Mark the failures in the log instead."
    )


def _with_failure_kind(log: Log) -> Log:
    kinds = sorted([*log.layout.kinds, FAILURE_KIND], key=natural_order)
    if len(kinds) > MAX_KINDS:
        raise InputError(f"--run-to-failure adds a kind, past the limit of {MAX_KINDS}. Group the kinds.")
    later = log.events.marks & -(1 << kinds.index(FAILURE_KIND))
    log.events.marks[:] += later
    return replace(log, layout=log.layout.changed(kinds=kinds))
