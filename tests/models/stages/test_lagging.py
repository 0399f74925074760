import itertools

import numpy as np
import pytest
from scipy.stats import norm

from modewatch.models.hmm.lags import with_lags
from modewatch.models.schema.events import Events
from modewatch.models.stages.lagging import Lagger
from modewatch.models.stages.state import StateBlocks
from modewatch.models.stages.steps import Stepper
from modewatch.models.tracking.tracker import Tracker
from modewatch.offline_training.histories.sequences import make_sequences
from tests.building import EXITS, MIDLIFE, NAN, TRANSITION, events, followed, lagged_modes, two_modes


def untidy(machines, seed=0):
    """Sorted events with several readings to a step, gaps, maintenance, spikes and missing readings."""
    random, count = np.random.default_rng(seed), 300 * machines
    time = random.choice([0.1, 1, 2, 7], (machines, 300), p=[0.25, 0.65, 0.05, 0.05]).cumsum(axis=1)
    values = random.normal(size=(count, 2)) * random.choice(
        [1, 8, 99, NAN], (count, 2), p=[0.8, 0.05, 0.05, 0.1]
    )
    marks = (random.random(count) < 0.03).astype(np.int64)
    return Events(np.repeat(np.arange(machines), 300), time.ravel(), values, marks)


def test_the_stage_gives_the_lags_that_training_sees():
    model, history, blocks = lagged_modes(), untidy(3), StateBlocks()
    stepper, lagger = Stepper(blocks, model.layout, model.clock), Lagger(blocks, "any", model.hmm.lags)
    states = blocks.blank(3).rows
    steps = stepper.advance(states, history, each_reading=True)
    last_of_step = np.append(steps.elapsed[1:] > 0, True)
    sequences = make_sequences(model.layout, model.clock, history, np.full(3, NAN))
    expected = with_lags(model.hmm.lags, sequences.readings, sequences.bounds.offsets)[sequences.read]
    np.testing.assert_array_equal(lagger.advance(states, steps, steps.readings)[last_of_step], expected)
    assert 0.3 < np.isnan(expected[:, 2:]).mean() < 0.6


def test_any_batches_give_the_same_bits():
    history, tracker = untidy(3), Tracker(lagged_modes())
    history.values[np.arange(900) % 60 < 20] = 0.5
    stream = history.take(np.argsort(history.time, kind="stable"))
    whole, single, changes = tracker.blocks.blank(3), tracker.blocks.blank(3), []
    expected = tracker.receive(whole, stream, 0.0).changes
    for row in range(len(stream.time)):
        changes += tracker.receive(single, stream.take(slice(row, row + 1)), 0.0).changes
        tracker.outlook(single)
    assert expected and sorted(changes) == sorted(expected)
    assert single.rows.tobytes() == whole.rows.tobytes()


def test_the_belief_equals_enumeration():
    a = np.array([0.5, 0.7, -0.4, -0.3, 0.9, 0.8])
    smooth = norm.pdf(a, 0.95 * np.append(0, a[:-1]), [np.hypot(0.95, 0.3), *[0.3] * 5])
    densities, joint = np.column_stack([smooth, norm.pdf(a)]), np.zeros(2)
    for path in itertools.product(range(2), repeat=len(a)):
        moves = [(1 - EXITS[one, 0]) * TRANSITION[one, other] for one, other in itertools.pairwise(path)]
        joint[path[-1]] += MIDLIFE[path[0]] * np.prod(moves) * densities[range(len(a)), path].prod()
    belief = followed(lagged_modes(), events(*((time, value, NAN) for time, value in enumerate(a)))).belief
    np.testing.assert_allclose(belief[-1], joint / joint.sum(), rtol=1e-6)


@pytest.mark.parametrize("fault", [(NAN, NAN), (NAN, 0.1), (7.0, 0.1), (9999.0, 9999.0), (1e300, -1e300)])
def test_the_step_after_a_faulty_reading_is_no_evidence_against_the_mode_that_follows_its_past(fault):
    """Both modes have the same readings in the long run, so one step without its past cannot tell."""
    model = lagged_modes(transition=np.full((2, 2), 0.5))
    rows = [(time, *(fault if time == 10 else (0.1, 0.1))) for time in range(13)]
    belief = followed(model, events(*rows)).belief
    assert 0.4 < belief[-2, 0] < 0.6
    assert belief[-1, 0] > 0.7


def test_a_change_names_the_sensor_that_stopped_following_its_past():
    tracker = Tracker(lagged_modes())
    rows = [(time, a, 0.5 * a) for time, a in enumerate([1.0] * 10 + [-1.0, 1.0] * 5)]
    (change,) = tracker.receive(tracker.blocks.blank(1), events(*rows), 0.0).changes
    assert (change.before, change.after, change.drivers[0]) == (0, 1, "a")


def test_a_sensor_that_is_not_read_does_not_surprise_by_its_lag():
    rows = [(time, NAN if time % 2 else 0.0, 0.0) for time in range(100)]
    model = lagged_modes()
    surprise = model.surprise.model_copy(update={"costs": np.array([1.4, 1.4, -50, 0])})
    assert followed(model.model_copy(update={"surprise": surprise}), events(*rows)).surprise[-1] == 0


def test_a_model_without_lags_keeps_no_block_for_them():
    assert Tracker(lagged_modes()).blocks.keys() - Tracker(two_modes()).blocks.keys() == {"modes.lags"}
