import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from modewatch.models.schema.times import EARLIEST, LATEST, format_time, format_times
from tests.building import two_modes

TIMES = st.floats(EARLIEST, LATEST) | st.integers(int(EARLIEST), int(LATEST)).map(float) | st.just(np.nan)


@given(st.lists(TIMES), st.booleans())
def test_many_times_are_spelled_as_each_one_is(times, timestamps):
    layout = two_modes().layout.model_copy(update={"timestamps": timestamps})
    found = format_times(np.array(times), layout)
    assert found == [None if np.isnan(time) else format_time(time, layout) for time in times]
    assert {type(text) for text in found} <= {str, float, type(None)}
