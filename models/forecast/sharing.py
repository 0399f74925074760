"""How a blend's shares change with the moment."""

from collections.abc import Mapping, Sequence

import numpy as np

from modewatch.models.forecast.laws import Method
from modewatch.models.records import Floats


def row_shares(shares: Mapping[Method, float], risks: Floats, claims: Sequence[Floats | None]) -> Floats:
    """(forecasters, M), from each forecaster's risk of imminent maintenance and its claim on the others.

    Age knows nothing of a machine that is about to fail, so it yields as the others' risk grows.
    """
    rows = np.repeat(np.array(list(shares.values()))[:, None], risks.shape[1], axis=1)
    for index, claim in enumerate(claims):
        if claim is not None:
            rows *= 1 - claim
            rows[index] += claim
    if "age" in shares and len(shares) > 1:
        age = list(shares).index("age")
        held, rows[age] = rows[age].copy(), 0.0
        others = rows.sum(axis=0) + 1e-300
        yielded = held * np.minimum((rows * risks).sum(axis=0) / others, 1.0)
        rows += rows * (yielded / others)
        rows[age] = held - yielded
    return rows
