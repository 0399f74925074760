"""Made-up pumps whose truth is known: each has its own level, works under a load, and wanders a little."""

import numpy as np
import polars as pl
from scipy.signal import lfilter

SENSORS = ("speed", "temp", "vib", "oil")


def wandering(random, steps, memory):
    """With a variance of 1."""
    noise = random.standard_normal(steps + 1000) * np.sqrt(1 - memory**2)
    return lfilter([1.0], [1.0, -memory], noise)[1000:]


def pump(number, steps, seed, *, start=0, stops=False, tails=None):
    """The same number is the same pump under any seed. `temp` follows `speed`, and `oil` wanders."""
    own, random = np.random.default_rng(number).standard_normal(2), np.random.default_rng([number, seed])
    noise = random.standard_t(tails, (4, steps)) if tails else random.standard_normal((4, steps))
    speed = 1500 + 200 * wandering(random, steps, 0.9)
    running = wandering(random, steps, 0.98) > -0.7 if stops else np.ones(steps, bool)
    return pl.DataFrame(
        {
            "machine": f"pump-{number}",
            "time": start + np.arange(steps),
            "speed": np.where(running, speed + 5 * noise[0], 0.0),
            "temp": np.where(running, 30 + speed / 50, 25) + 3 * own[0] + 0.3 * noise[1],
            "vib": np.where(running, 2 + 0.3 * own[1] + 0.1 * noise[2], 0.05 + 0.005 * noise[2]),
            "oil": 40 + wandering(random, steps, 0.99) + 0.1 * noise[3],
        }
    ).with_columns(pl.col(SENSORS).round(3))


def pumps(numbers, steps, seed, **options):
    return pl.concat([pump(number, steps, seed, **options) for number in numbers])


def spoiled(log, sensor, start, change):
    """With one sensor's readings from this row on replaced by `change` of them."""
    values = log[sensor].to_numpy().astype(float)
    values[start:] = change(values[start:])
    return log.with_columns(pl.Series(sensor, values, nan_to_null=True))
