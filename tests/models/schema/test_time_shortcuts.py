"""A shortcut gives the time that the rule gives, or leaves the value to the rule."""

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from modewatch.models.schema.layout import Layout
from modewatch.models.schema.time_shortcuts import epoch_seconds, time_shortcut
from modewatch.models.schema.times import time_meanings
from tests.odd_cells import COUNTS, ISO_TIMES, TIME_FORMATS


@settings(max_examples=400)
@given(ISO_TIMES | COUNTS, st.booleans(), TIME_FORMATS, st.sampled_from([None, "Asia/Tokyo"]))
@example("2025-01-06 12.30", True, None, None)
def test_a_lone_time(value, timestamps, time_format, zone):
    layout = Layout(timestamps=timestamps, time_format=time_format, timezone=zone)
    if (time := time_shortcut(layout)(value)) is not None:
        assert time_meanings(value, layout) == (time, time)


@given(st.lists(COUNTS.map(float), min_size=5), st.sampled_from([None, "epoch", "excel"]))
def test_a_column_of_counts(numbers, time_format):
    layout = Layout(timestamps=True, time_format=time_format)
    for number, time in zip(numbers, epoch_seconds(np.array(numbers)).tolist(), strict=True):
        assert np.isnan(time) or time_meanings(number, layout) == (time, time)
