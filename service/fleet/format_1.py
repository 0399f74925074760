"""State records of format 1, as the named blocks of today's.

They had a packed head and one row of floats. Readings went through the stages at once, so the newest are
taken back out of their step here and held, where repeats and the rest of their tags can meet them.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from modewatch.models.model_file import Model
from modewatch.models.records import Floats
from modewatch.models.stages import holding
from modewatch.models.stages.means import ROWS
from modewatch.models.stages.state import Blobs
from modewatch.service.fleet.served_model import PerMachine
from modewatch.service.fleet.signatures import Signature


def _record_type(signature: Signature) -> np.dtype[np.void]:
    head = [
        ("offset", "<i8"),
        ("first_reading", "<f8"),
        ("last_reading", "<f8"),
        ("last_maintenance", "<f8", (len(signature.kinds),)),
        ("heard_at", "<f8"),
        ("changed_at", "<f8"),
        ("entered_at", "<f8", (len(signature.modes),)),
        ("warning", "<f8", (4,)),
        ("change_times", "<f8", (16,)),
        ("changes", "<i8"),
        ("change_modes", "<i2", (16, 2)),
        ("drivers", "<i2", (3,)),
        ("off", "?"),
    ]
    row = ("row", "<f8", (signature.blocks[0][1],))
    return np.dtype([("signature", f"V{signature.size}"), ("head", head), row])


@lru_cache(maxsize=16)
def record_size(signature: Signature) -> int:
    return _record_type(signature).itemsize


def split(signature: Signature, written: Sequence[bytes]) -> tuple[PerMachine, Floats]:
    records = np.frombuffer(bytearray().join(written), _record_type(signature))
    return records["head"], records["row"]


def migrate(model: Model, rows: Floats) -> tuple[dict[str, Floats], Blobs] | None:
    """The tracker's blocks and held cells; None if this model did not write the rows."""
    sizes = _sizes(model)
    if sum(sizes.values()) != rows.shape[1]:
        return None
    old = dict(zip(sizes, np.split(rows, np.cumsum(list(sizes.values()))[:-1], axis=1), strict=True))
    last, marks = old["steps.last_reading"], np.stack([old["earliest"], old["latest"]])
    late = np.fmax.reduce(np.where(marks < last, marks, np.nan))
    # A block that format 1 did not have, or that the tracker no longer has, is simply not restored.
    blocks = old | {
        **_clock(old, model.clock.longest_gap),
        "held.settled": np.nextafter(last, -np.inf),
        "held.anchor": old["steps.anchor"],
        "held.marked": np.fmax(np.where(old["steps.done"] <= last, old["steps.done"], np.nan), late),
        "held.marks_until": old["now"],
        "steps.now": last,
        "steps.waiting": late,
        # The open step will be counted when it closes.
        "changes.streak": old["streak"] - old["counted"],
    }
    _take_back(old["newest_values"], old["steps.readings"], old["steps.counts"])
    return blocks, _held(last, old["newest_values"], np.where(marks < last, np.nan, marks))


def _sizes(model: Model) -> dict[str, int]:
    columns, counters, kinds = len(model.layout.columns), len(model.clock.counters), len(model.kinds)
    signals, phases = (model.forecasts.signals, model.forecasts.phases) if model.forecasts else (None, None)
    means = sum(signals.centres.shape) if signals else 0
    return {
        **dict.fromkeys(
            ("newest", "previous", "clock.oldest", "suspect", "suspects", "gap_start", "gap_end"), 1
        ),
        "newest_values": columns,
        **dict.fromkeys(("now", "steps.last_reading", "steps.anchor", "steps.first_reading"), 1),
        **dict.fromkeys(("earliest", "latest", "steps.done"), kinds),
        **dict.fromkeys(("steps.readings", "steps.counts"), columns + counters),
        **dict.fromkeys(("steps.counter_values", "steps.counter_times"), counters),
        **dict.fromkeys(("changes.confirmed", "changes.candidate", "streak", "counted"), 1),
        **dict.fromkeys(("surprise.share", "surprise.surprised", "surprise.likelihood"), 1),
        **dict.fromkeys(("modes.prior", "modes.belief"), model.hmm.modes),
        **dict.fromkeys(("phases.prior", "phases.belief"), len(phases.modes) if phases else 0),
        **dict.fromkeys(("means.steps", "means.partial"), 1),
        **dict.fromkeys(("means.counts", "means.opened"), means),
        "means.settled": ROWS * means,
    }


def _clock(old: dict[str, Floats], longest_gap: float) -> dict[str, Floats]:
    """Only a leap that one reading had crossed, or one over the longest gap, is still in doubt."""
    start, end = old["gap_start"], old["gap_end"]
    return {
        "clock.newest": old["steps.last_reading"],
        "clock.leap_start": start,
        "clock.leap_end": end,
        "clock.since_leap": np.ones_like(end),
        "clock.proved": np.where(end == old["newest"], 0.0, 1.0),
        "clock.doubt_start": np.where(end - start > longest_gap, start, np.nan),
        "clock.doubt_end": end,
    }


def _take_back(values: Floats, means: Floats, counts: Floats) -> None:
    """Remove these values from their step's means. Other columns keep their newest, and may get it twice."""
    means, counts = means[:, : values.shape[1]], counts[:, : values.shape[1]]
    taken = ~np.isnan(values) & (counts > 0)
    counts -= taken
    means[taken] = (means + (means - values) / np.where(counts > 0, counts, np.nan))[taken]


def _held(time: Floats, values: Floats, marks: Floats) -> Blobs:
    """From each machine's newest readings, and (2, M, kinds) the marks that wait."""
    marks[1][marks[1] == marks[0]] = np.nan
    times = np.hstack([np.where(np.isnan(values), np.nan, time), *marks])
    columns = np.concatenate([np.arange(values.shape[1]), *[-1 - np.arange(marks.shape[2])] * 2])
    machine, place = np.nonzero(~np.isnan(times))
    cells = np.empty(len(machine), holding.CELL)
    cells["time"], cells["column"] = times[machine, place], columns[place]
    cells["value"] = np.hstack([values, *np.ones_like(marks)])[machine, place]
    held = np.empty(len(times), object)
    order = np.lexsort((place, cells["time"], machine))
    holding.pack(cells[order], np.searchsorted(machine, np.arange(len(times) + 1)), held)
    return held
