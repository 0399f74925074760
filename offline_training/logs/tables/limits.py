"""The sizes beyond which a log is refused. The layout holds the limits on columns, categories and kinds."""

from modewatch.models.errors import InputError

MAX_ROWS = 50_000_000
MAX_READINGS = 500_000_000
"""Rows times columns of readings: 4 GB."""
MAX_FILE_BYTES = 8 << 30
MAX_WIDTH = 4096
"""Columns in a file, the ignored ones included."""
MAX_BLOCK_CELLS = 40_000_000
"""In a sheet or a piece of text, empty cells included."""
_LESS = "Give fewer machines or a shorter span"


def check_rows(rows: float, label: str) -> None:
    if rows > MAX_ROWS:
        raise InputError(f"{label} takes the log past its limit of {MAX_ROWS:,} rows. {_LESS}.")


def check_readings(readings: int) -> None:
    if readings > MAX_READINGS:
        raise InputError(
            f"the log holds over {MAX_READINGS:,} cells of readings (rows times columns). "
            f"{_LESS}, or choose columns with --only."
        )


def check_bytes(size: int, label: str) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{label} is over the limit of {MAX_FILE_BYTES >> 30} GB. {_LESS}.")


def check_grid(height: int, width: int, label: str) -> None:
    """Refuse a few bytes that would unfold into more cells than memory holds."""
    if width > MAX_WIDTH:
        raise InputError(f"{label} has over {MAX_WIDTH:,} columns. Export only those that matter.")
    if height * width > MAX_BLOCK_CELLS:
        raise InputError(
            f"{label} spans {height:,} rows of {width:,} columns at once. Remove its empty rows and "
            "columns, or save it as CSV with every cell's separator."
        )
