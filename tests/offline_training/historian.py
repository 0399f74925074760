"""Logs with the habits of a plant's historian."""

import numpy as np
import pandas as pd


def plant(machines=3, rows=500, life=(45, 65), steady=False, seed=0):
    """Machines whose last 13 rows before each repair are worn, or that wear steadily."""
    random, frames = np.random.default_rng(seed), []
    for machine in range(machines):
        lives = random.integers(*life, rows)[: rows // life[0] + 1]
        left = np.concatenate([np.arange(length)[::-1] for length in lives])[:rows]
        wear = 1 - left / np.repeat(lives, lives)[:rows] if steady else left < 13
        readings = {
            "temp": (60 + 8 * wear + random.normal(0, 0.8, rows)).round(2),
            "vib": (2 + 1.5 * wear + random.normal(0, 0.2, rows)).round(3),
            "maintenance": np.where(left == 0, "seal", ""),
        }
        frames.append(pd.DataFrame({"machine": machine, "time": np.arange(rows), **readings}))
    return pd.concat(frames, ignore_index=True)


def on_change(frame, values, deadband=0.0, longest=np.inf, every=None):
    """The values with those blanked that a historian would not store."""
    stored, last, silence = [], None, 0
    for time, value in zip(frame["time"], values, strict=True):
        silence += 1
        due = time == 0 or silence >= longest or (every and time % every == 0)
        stored.append(due or (abs(value - last) > deadband if deadband else value != last))
        last, silence = (value, 0) if stored[-1] else (last, silence)
    return pd.Series(values).where(stored)


def stopping(frame, length, status="seal", **stopped):
    """With each repair's mark repeated in the rows after it."""
    since = frame["time"] - frame["time"].where(frame["maintenance"] != "").groupby(frame["machine"]).ffill()
    stop = since.between(1, length)
    return frame.assign(
        **{name: frame[name].mask(stop, value) for name, value in (stopped | {"maintenance": status}).items()}
    )
