"""Lengths of time as people say them."""

from modewatch.models.layout import SECONDS_IN, Layout


def duration(length: float, layout: Layout) -> str:
    size, unit = _unit(length, layout)
    return f"{float(f'{length / size:.3g}'):g} {unit}".strip()


def rounded(length: float, layout: Layout) -> float:
    """To two digits of the unit that it would be said in."""
    size = _unit(length, layout)[0]
    return float(f"{length / size:.2g}") * size


def _unit(length: float, layout: Layout) -> tuple[float, str]:
    if not layout.timestamps:
        return 1.0, ""
    return max(
        ((size, unit) for unit, size in SECONDS_IN.items() if length >= 2 * size), default=(1.0, "seconds")
    )
