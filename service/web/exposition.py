"""Prometheus's text format for many series at once.

prometheus_client builds an object and escapes the labels for every sample, all under the interpreter lock
that the event loop needs. Here each machine's name is escaped once, and a sample is one string.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike


def label(name: str, value: str) -> str:
    escaped = value.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'{name}="{escaped}"'


def gauge(name: str, meaning: str, columns: Iterable[tuple[Sequence[str], str, ArrayLike]]) -> Iterator[str]:
    """One family, in pieces. A column is (each row's own labels, labels that they share, the rows' values).

    A value that is not finite is unknown, and gets no series. `repr` reads back as the same float.
    """
    yield f"# HELP {name} {meaning}\n# TYPE {name} gauge\n"
    for own, shared, values in columns:
        numbers = np.asarray(values, dtype=np.float64)
        known = np.flatnonzero(np.isfinite(numbers))
        opening, closing = name + "{", f",{shared}}} " if shared else "} "
        samples = zip(known.tolist(), numbers[known].tolist(), strict=True)
        yield "".join([f"{opening}{own[row]}{closing}{number!r}\n" for row, number in samples])
