"""Rows from a wrong clock must not change what evaluation and hindsight make of the other rows."""

from dataclasses import replace

import numpy as np
import pytest

from modewatch.models.schema.events import Events
from modewatch.offline_training.evaluation.backtest import evaluate
from modewatch.offline_training.hindsight import look_back
from modewatch.offline_training.histories.admission import AdmittedLog, admit
from modewatch.offline_training.histories.follow_up import follow_up_of
from modewatch.offline_training.logs.log import Log
from modewatch.offline_training.logs.writing import to_frame
from tests.building import events, mark, two_modes

MODEL = two_modes(longest_gap=10_000.0)
MODEL = MODEL.model_copy(update={"layout": MODEL.layout.changed(timestamps=True)})
FAR, NEAR = 1e6, 5000.0


def log_of(*histories):
    parts = [
        events(*sorted(rows))._replace(machine=np.full(len(rows), n)) for n, rows in enumerate(histories)
    ]
    names = tuple(f"m{number}" for number in range(len(parts)))
    return Log(MODEL.layout, names, Events(*map(np.concatenate, zip(*parts, strict=True))))


def fleet(*strays):
    """Three machines with a repair every 20 steps. The first also has the stray rows."""
    rows = [(time, 3.0 * (time % 20 > 14), 0.0, time % 20 == 19) for time in range(110)]
    return log_of([*rows, *strays], rows, rows)


def readings(*times):
    return [(time, 0.0, 0.0) for time in times]


@pytest.fixture(scope="module")
def clean():
    return evaluate(MODEL, fleet())


@pytest.mark.parametrize(
    "strays",
    [
        readings(FAR),
        readings(FAR, FAR + 1),
        [mark(FAR)],
        [(FAR, 0.0, 0.0, 1)],
        readings(-FAR),
    ],
    ids=["a late reading", "two late readings", "a late mark", "a late marked reading", "an early reading"],
)
def test_rows_from_a_wrong_clock_change_nothing_but_the_note(clean, strays):
    found = evaluate(MODEL, fleet(*strays))
    assert replace(found, notes=clean.notes) == clean
    (note,) = set(found.notes) - set(clean.notes)
    assert note.startswith(f"{len(strays)} row") and "wrong clock" in note
    with_strays, clean = (look_back(MODEL, admit(log, MODEL.clock)) for log in (fleet(*strays), fleet()))
    assert to_frame(with_strays).equals(to_frame(clean))


@pytest.mark.parametrize(
    "strays",
    [readings(NEAR), readings(-NEAR), [mark(NEAR)], readings(*FAR + np.arange(6))],
    ids=["a late reading", "an early reading", "a late mark", "a far clock that keeps going"],
)
def test_a_gap_before_or_after_admitted_strays_is_not_scored_as_life(clean, strays):
    found = evaluate(MODEL, fleet(*strays))
    ours, theirs = found.forecasts[0], clean.forecasts[0]
    assert ours.events == theirs.events == 15
    assert ours.crps.model.value == pytest.approx(theirs.crps.model.value, rel=0.03)
    assert ours.risks.brier.model.value == pytest.approx(theirs.risks.brier.model.value, rel=0.03)
    assert found.alerts[0].pages_per_machine_week == pytest.approx(
        clean.alerts[0].pages_per_machine_week, rel=0.1
    )
    assert any("1 unusually long gap" in note for note in found.notes)


def test_a_gap_past_the_longest_censors_even_where_every_machine_has_one():
    rows = [*readings(0, 1, 2, FAR, FAR + 1, FAR + 2), mark(FAR + 3)]
    admitted = AdmittedLog(log_of(*[rows] * 8), MODEL.clock, ())
    remaining, observed = follow_up_of(admitted.log, admitted.breaks).passages(np.arange(6), [0])
    assert remaining.tolist() == [2, 1, 0, 3, 2, 1]
    assert observed.tolist() == [False] * 3 + [True] * 3


def test_long_waits_for_maintenance_are_no_breaks_where_they_are_the_rule():
    log = log_of(*([*readings(*range(300)), mark(900 + 20 * machine)] for machine in range(8)))
    assert not len(admit(log, MODEL.clock).breaks)


def test_maintenance_from_long_before_the_readings_is_no_break():
    assert not len(admit(fleet(mark(-NEAR), mark(-5)), MODEL.clock).breaks)


def test_a_history_that_ends_in_failure_does_so_at_its_last_row_that_counts():
    log = replace(log_of([*readings(1, 2, 3), (FAR, 0.0, 0.0, 1)]), final_marks=1)
    assert admit(log, MODEL.clock).log.events.marks.tolist() == [0, 0, 1]
