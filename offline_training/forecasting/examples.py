"""The moments that forecasters learn from: the log as it ran, and as if its machines were met in mid-life."""

from typing import NamedTuple

import numpy as np

from modewatch.models.chain import Chain
from modewatch.models.model_file import Model
from modewatch.models.records import Flags, Floats, Ints
from modewatch.models.schema.events import Events
from modewatch.models.stages.means import ROWS, Signals
from modewatch.models.stages.outlook import Outlook
from modewatch.models.tracking.tracker import Tracker
from modewatch.offline_training.forecasting.settings import SAMPLING


class TrackerStages(NamedTuple):
    """What the tracker follows for the forecasters, besides the modes."""

    signals: Signals | None = None
    phases: Chain | None = None


class Examples(NamedTuple):
    stages: TrackerStages
    outlook: Outlook
    row: Ints
    """The reading in the log that each example follows."""
    machine: Ints
    natural: Flags
    """False for the examples that were replayed from a late entry."""

    @property
    def time(self) -> Floats:
        return self.outlook.time


class ExampleSampler:
    """Which readings become examples. Every collection has the same rows in the same order."""

    def __init__(self, model: Model, events: Events, columns: Ints, life: float, seed: int) -> None:
        random = np.random.default_rng(seed)
        count = len(events.time)
        features = ROWS * (len(model.layout.columns) + model.hmm.modes)
        self._model, self._events, self._columns = model, events, columns
        # A huge log needs the memory itself.
        room = 0.5 if events.values.size > SAMPLING.huge_log else 1.0
        self._kept = (
            random.random(count) < room * min(SAMPLING.examples, SAMPLING.numbers // features) / count
        )
        self._replay: tuple[Ints, Events, Flags] | None = None
        if model.kinds:
            self._replay = _late_entries(events, life, int(room * SAMPLING.entries), random)

    def collect(self, stages: TrackerStages) -> Examples:
        model, (signals, phases) = self._model, stages
        tracker = Tracker(model, starts_new=model.layout.run_to_failure, signals=signals, phases=phases)
        outlooks, row = self._follow(tracker, self._events, self._kept)
        natural = len(row)
        if self._replay:
            rows, events, kept = self._replay
            replayed, places = self._follow(Tracker(model, signals=signals, phases=phases), events, kept)
            outlooks, row = outlooks + replayed, np.concatenate([row, rows[places]])
        return Examples(
            stages, Outlook.join(outlooks), row, self._events.machine[row], np.arange(len(row)) < natural
        )

    def _follow(self, tracker: Tracker, events: Events, kept: Flags) -> tuple[list[Outlook], Ints]:
        outlooks, places = [], []
        for rows, tracked in tracker.follow(events, self._columns, outlook=True):
            read = rows[tracked.read]
            outlooks.append(tracked.outlook.take(kept[read]))
            places.append(read[kept[read]])
        return outlooks, np.concatenate(places)


def _late_entries(
    events: Events, life: float, most: int, random: np.random.Generator
) -> tuple[Ints, Events, Flags]:
    """Histories entered at random rows, each as a machine of its own. Half know their earlier marks."""
    count, length = len(events.time), int(1.5 * life) + 2
    entries = int(
        np.clip(min(SAMPLING.entries_per_life * count / life, SAMPLING.replayed_rows / length), 4, most)
    )
    starts = np.sort(random.integers(0, count, entries))
    history = np.searchsorted(events.machine, [events.machine[starts], events.machine[starts] + 1])
    marked = np.flatnonzero(events.marks)
    parts, kept, dated = [], [], []
    for start, first, end in zip(starts.tolist(), *history.tolist(), strict=True):
        earlier = marked[np.searchsorted(marked, first) : np.searchsorted(marked, start)][
            -SAMPLING.earlier_marks :
        ]
        earlier = earlier[: len(earlier) * random.integers(2)]
        seen = np.arange(min(end - start, length))
        parts += [np.concatenate([earlier, start + seen])]
        dated += [np.arange(len(parts[-1])) < len(earlier)]
        # A forecast changes fastest over the first few readings, so those are sampled most densely.
        chance = 1 / (seen + life / 10)
        kept += [
            np.zeros(len(earlier), np.bool_),
            random.random(len(seen)) < chance * SAMPLING.examples_per_entry / 2,
        ]
    rows = np.concatenate(parts)
    replay = events.take(rows)._replace(machine=np.repeat(np.arange(entries), [len(s) for s in parts]))
    replay.values[np.concatenate(dated)] = np.nan
    return rows, replay, np.concatenate(kept)
