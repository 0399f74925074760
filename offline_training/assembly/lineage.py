"""Naming modes, and carrying names and settings over from an earlier model."""

from collections.abc import Sequence

import numpy as np

from modewatch.models.errors import InputError
from modewatch.models.hmm.emissions import Emissions
from modewatch.models.hmm.inference import smooth
from modewatch.models.model_file import MAX_NAME_LENGTH, Mode, Model, Severity
from modewatch.models.records import Floats, Ints
from modewatch.models.schema.events import UNSEEN_CATEGORY
from modewatch.models.schema.layout import Layout
from modewatch.models.sensors import Encoder
from modewatch.models.tracking.clock import Clock


def name_modes(
    descriptions: Sequence[str], severities: Sequence[Severity], inherited: Sequence[Mode | None]
) -> tuple[Mode, ...]:
    """A mode is named by its description, unless it inherits a name and a severity."""
    taken = {mode.name for mode in inherited if mode}
    modes = []
    for description, severity, earlier in zip(descriptions, severities, inherited, strict=True):
        name = stem = description[: MAX_NAME_LENGTH - 8]
        number = 1
        while name in taken:
            number += 1
            name = f"{stem} ({number})"
        if earlier:
            name, severity = earlier.name, earlier.severity
        taken.add(name)
        modes.append(Mode(name=name, description=description, severity=severity))
    return tuple(modes)


def earlier_occupancy(
    earlier: Model, layout: Layout, clock: Clock, readings: Floats, offsets: Ints
) -> Floats:
    """What the earlier model makes of these readings, whose columns and codes may have moved."""
    places = {channel: index for index, channel in enumerate(_channels(layout, clock))}
    wanted = _channels(earlier.layout, earlier.clock)
    if not any(wanted[sensor.channel] in places for sensor in earlier.sensors):
        raise InputError("the earlier model shares no sensor with this log. Train without --from.")
    translated = np.full((len(readings), len(wanted)), np.nan)
    for index, channel in enumerate(wanted):
        if channel not in places:
            continue
        values = readings[:, places[channel]]
        if channel[1] == "text":
            known = {text: code for code, text in enumerate(earlier.layout.columns[index].categories or ())}
            codes = [
                known.get(text, UNSEEN_CATEGORY) for text in layout.columns[places[channel]].categories or ()
            ]
            recoded = np.array([*codes, UNSEEN_CATEGORY])[np.nan_to_num(values).astype(np.int64)]
            values = np.where(np.isnan(values), np.nan, recoded)
        translated[:, index] = values
    emissions = Emissions(earlier.hmm).log_likelihoods(Encoder(earlier.sensors).encode(translated))
    return smooth(earlier.hmm.start, earlier.hmm.transition, emissions, offsets).occupancy


def _channels(layout: Layout, clock: Clock) -> list[tuple[str, str]]:
    columns = [(column.name, "number" if column.categories is None else "text") for column in layout.columns]
    return columns + [(layout.columns[column].name, "increase") for column in clock.counters]
