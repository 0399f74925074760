"""The physics of one print head, a quarter of an hour at a time.

Ink dries into a crust while the head stands idle, and paper dust settles on the nozzle plate while it
prints. Both make nozzles misfire. The printer purges itself when the crust is too thick, and cleans the
plate when the dust is. Each wear is in units of the amount that usually triggers its maintenance.
"""

import math
from collections.abc import Iterator

import numpy as np

from modewatch.models.compiled import inlined, kernel
from modewatch.models.records import Floats

TICK = 900
"""Seconds between readings."""
TICKS_PER_DAY = 86400 // TICK
COLOURS = ("cyan", "magenta", "yellow", "black")
KINDS = ("purge", "clean")
MODES = ("healthy", "drying", "dusty")

# The columns of a history. KIND is 0 for no maintenance, else 1 + its place in KINDS.
WORKLOAD, SPITS, FIRST_COLOUR, MODE, KIND, LOGGED, AGE = 0, 1, 2, 6, 7, 8, 9

# The slots of a head's state.
_CRUST, _DUST, _CRUST_LIMIT, _DUST_LIMIT, _DRYNESS, _PAPER, _DEMAND, _JOB, _OFFLINE, _AGE, _CLOCK = range(11)
# The slots of a printer's traits. Its four colours' misfire rates when clean come last.
_SPEED, _NIGHT_WORK, _ROOM, _SHIELDING, _BASE_RATES = range(5)

# Pigment-rich black dries first. Cyan and magenta sit where the paper enters, and catch its dust.
_CRUST_EFFECT = (2.0, 2.0, 5.0, 9.0)
_DUST_EFFECT = (9.0, 6.0, 2.0, 1.0)
_VISIBLE_WEAR = 0.55
_BLOCK_TICKS = 4 * TICKS_PER_DAY


def history(random: np.random.Generator) -> Iterator[Floats]:
    """One printer's endless history, in blocks of rows. It starts on a Monday at midnight, in mid-life."""
    traits = np.array(
        [
            random.lognormal(math.log(60), 0.2),
            random.uniform(0.3, 1.0),
            random.lognormal(0, 0.2),
            random.lognormal(0, 0.2),
            *random.lognormal(math.log(2), 0.12, len(COLOURS)),
        ]
    )
    state = np.zeros(_CLOCK + 1)
    state[[_CRUST_LIMIT, _DUST_LIMIT]] = 1
    state[[_DRYNESS, _PAPER, _DEMAND]] = random.standard_normal(3)
    state[_CLOCK] = -_BLOCK_TICKS
    _run(random, traits, state, np.empty((_BLOCK_TICKS, AGE + 1)))
    while True:
        block = np.empty((_BLOCK_TICKS, AGE + 1))
        _run(random, traits, state, block)
        yield block


@inlined
def _drift(value: float, days: float, noise: float) -> float:
    """A standard normal quantity that forgets its past over some days."""
    memory = math.exp(-1 / (days * TICKS_PER_DAY))
    return memory * value + math.sqrt(1 - memory * memory) * noise


@inlined
def _work(random: np.random.Generator, traits: Floats, state: Floats) -> float:
    """Start or end a job, and give the share of full speed at which the head prints."""
    hour = state[_CLOCK] % TICKS_PER_DAY * 24 / TICKS_PER_DAY
    weekday = state[_CLOCK] // TICKS_PER_DAY % 7 < 5
    orders = math.exp(0.4 * state[_DEMAND]) * (1.0 if weekday and 6 <= hour < 22 else traits[_NIGHT_WORK])
    if state[_JOB] > 0 and random.random() < 0.2:
        state[_JOB] = 0
    if state[_JOB] == 0 and random.random() < 0.3 * orders:
        state[_JOB] = 0.4 + 0.6 * random.random()
    return float(state[_JOB])


@inlined
def _wear(random: np.random.Generator, traits: Floats, state: Floats, load: float) -> None:
    """Wear comes in uneven steps. Printing keeps the ink moving, so the crust then grows far more slowly."""
    drying = 0.018 * traits[_ROOM] * math.exp(0.4 * state[_DRYNESS]) * (0.2 if load > 0 else 1.0)
    settling = 0.017 * load * math.exp(0.4 * state[_PAPER]) / traits[_SHIELDING]
    state[_CRUST] += drying * random.standard_exponential()
    state[_DUST] += settling * random.standard_exponential()


@inlined
def _read(random: np.random.Generator, traits: Floats, state: Floats, load: float, row: Floats) -> None:
    crust, dust = state[_CRUST], state[_DUST]
    row[WORKLOAD] = load * traits[_SPEED] * math.exp(0.05 * random.standard_normal())
    # The head spits a little ink, on a timer, to keep nozzles wet: more often the drier they are.
    row[SPITS] = (6 + 14 * crust) * math.exp(0.2 * state[_DRYNESS] + 0.2 * random.standard_normal())
    # One camera counts all colours' misfires, so they share some of its error. Airflow stirs up the dust.
    camera = 0.08 * random.standard_normal()
    for colour in range(len(_CRUST_EFFECT)):
        rate = traits[_BASE_RATES + colour] + _CRUST_EFFECT[colour] * crust**2
        rate += _DUST_EFFECT[colour] * dust**2 * (0.8 + 0.4 * load)
        row[FIRST_COLOUR + colour] = rate * math.exp(camera + 0.15 * random.standard_normal())
    row[MODE] = 0 if max(crust, dust) < _VISIBLE_WEAR else 1 if crust > dust else 2


@inlined
def _maintain(random: np.random.Generator, state: Floats) -> int:
    """Neither kind is perfect, and each removes a little of the other wear."""
    if state[_DUST] >= state[_DUST_LIMIT]:
        state[_DUST] *= 0.15 * random.random()
        state[_CRUST] *= 0.5
        state[_DUST_LIMIT] = math.exp(0.08 * random.standard_normal())
        return 2
    if state[_CRUST] >= state[_CRUST_LIMIT]:
        state[_CRUST] *= 0.15 * random.random()
        state[_DUST] *= 0.8
        state[_CRUST_LIMIT] = math.exp(0.08 * random.standard_normal())
        return 1
    return 0


@kernel
def _run(random: np.random.Generator, traits: Floats, state: Floats, block: Floats) -> None:
    for row in block:
        state[_DRYNESS] = _drift(state[_DRYNESS], 10.0, random.standard_normal())
        state[_PAPER] = _drift(state[_PAPER], 14.0, random.standard_normal())
        state[_DEMAND] = _drift(state[_DEMAND], 7.0, random.standard_normal())
        load = _work(random, traits, state)
        _wear(random, traits, state, load)
        _read(random, traits, state, load, row)
        state[_AGE] += TICK
        row[AGE] = state[_AGE]
        row[KIND] = _maintain(random, state)
        if row[KIND]:
            state[_AGE] = 0
        # The link to the logger fails about once a week, for three hours on average. The wear goes on.
        if random.random() < (1 / 12 if state[_OFFLINE] else 1 / (7 * TICKS_PER_DAY)):
            state[_OFFLINE] = 1 - state[_OFFLINE]
        row[LOGGED] = 1 - state[_OFFLINE]
        state[_CLOCK] += 1
