"""Which of a work order's many dates says when its machine stopped."""

import re

import polars as pl

from modewatch.models.schema.layout import Layout
from modewatch.models.schema.spelling import name_key
from modewatch.offline_training.logs.cells.time_columns import joined
from modewatch.offline_training.logs.tables.blocks import Block

_MALFUNCTION, _ACTUAL_START, _START, _UNSAID, _FINISH, _REPORTED, _PLANNED = range(7)
_NAMES = [
    r".*(malf|breakdown|fail|downtime|outage|störung)(?!.*(end|finish)).*|ausvn|auztv",
    r"(act|ist).*(start|beg).*|gstri|gsuzi|isd[dz]",
    r"(work|date|time)?(start|begin|from).*",
    r"(event|work|maintenance|service|repair)?(date|time|datetime|timestamp|datum)",
    r"(?!.*(sched|targ|basic|plan|due|eck|req))(.*(finish|end|compl|clos|done|teco).*)|getri|geuzi|ied[dz]",
    r".*(report|notif|creat|enter|open).*|erdat|qmdat|mzeit",
    r".*(start|beg).*|gstrp|gsuzp",
]
"""For each rank, from the best to the worst. An empty cell falls back on the next."""
_DATE = r"^(\d{1,4}[./ -](\d\d?|\pL{3,9})[./ -]\d\d|\pL{3,9}\.? \d\d?,? \d{4})"
_CLOCK = r"^((1899-12-3[01]|1900-01-01)[ T])?\d\d?:\d\d"
_COMPACT_DATE, _COMPACT_CLOCK = r"|^(19|20)\d{6}$", r"|^\d{6}$"
"""Only under the name of a time, since part numbers look the same."""
_NO_DATE = r"^[\W0]*$"


def bare(key: str) -> str:
    """A name's letters and digits, without a unit in brackets."""
    return re.sub(r"\(.*\)|[\W_]+", "", key)


def order_times(block: Block, layout: Layout, keys: list[str]) -> tuple[pl.Series, list[str]]:
    """Each order's time, and all the columns of times among these, with the best first."""
    fitting = (
        (key, rank) for rank, name in enumerate(_NAMES) for key in keys if re.fullmatch(name, bare(key))
    )
    ranks: dict[str, int] = {}
    for key, rank in fitting:
        ranks.setdefault(key, rank)
    clocks = [key for key in keys if _holds(block.cells[key], _CLOCK + _COMPACT_CLOCK * (key in ranks))]
    dates = [key for key in keys if _holds(block.cells[key], _DATE + _COMPACT_DATE * (key in ranks))]
    dates = [key for key in dates if key not in clocks]
    time, used = _chosen(block, layout, keys, ranks, dates, clocks)
    return time, [*dict.fromkeys([*used, *dates, *clocks])]


def _chosen(
    block: Block, layout: Layout, keys: list[str], ranks: dict[str, int], dates: list[str], clocks: list[str]
) -> tuple[pl.Series, list[str]]:
    for names in (layout.events_time, layout.time):
        own = [key for key in map(name_key, names) if key in keys]
        if own and not (dates and own[0] in clocks):
            return joined([block.cells[key] for key in own]) if len(own) > 1 else block.cells[own[0]], own
    if not ranks.keys() & dates:
        actual = [key for key in ranks if _MALFUNCTION < ranks[key] < _REPORTED]
        counts = [key for key in actual if _holds(block.cells[key], r"^[\d.,]+$") or ranks[key] == _UNSAID]
        if not (own := counts or dates[: len(dates) == 1]):
            block.require(layout.time[0], "Name its column for the time with --events-time COL.")
        return block.cells[own[0]], own
    own = [
        key for key in ranks if key in dates or (ranks[key] == _ACTUAL_START and not block.cells[key].count())
    ]
    # A plan or a report is no sign that an order was carried out, in a file that has actual times.
    used = [key for key in own if ranks[key] < _REPORTED] or own
    choices = [_with_clock(block, key, [c for c in clocks if ranks.get(c) == ranks[key]]) for key in used]
    return pl.select(pl.coalesce(choices)).to_series(), own


def _with_clock(block: Block, key: str, clocks: list[str]) -> pl.Series:
    date = block.cells[key].cast(pl.String)
    date = date.set(date.str.contains(_NO_DATE).fill_null(False), None)
    whole_days = (~date.str.contains(r"\d:\d\d") | date.str.contains(r"[ T]00:00(:00)?$")).all()
    return joined([date, block.cells[clocks[0]]]).fill_null(date) if clocks and whole_days else date


def _holds(column: pl.Series, form: str) -> bool:
    cells = column.drop_nulls().cast(pl.String)
    fitting = cells.str.contains(form)
    return bool(2 * fitting.sum() > (fitting | ~cells.str.contains(_NO_DATE)).sum())
