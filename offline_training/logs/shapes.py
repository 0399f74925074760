"""The shapes of a table besides a column for each sensor: long, or with a time column for each sensor."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from itertools import takewhile

import polars as pl

from modewatch.models.schema.layout import Layout
from modewatch.models.schema.marks import mark_field
from modewatch.models.schema.quality import QUALITY_NAME
from modewatch.models.schema.spelling import name_key
from modewatch.offline_training.logs.tables.blocks import TAG_NAME, Block

_VALUE_NAMES = [
    r"_?((tag|var|num(eric)?|float|double|raw)[\W_]?)?(value|val)",
    "pv|v|reading|wert|messwert",
    "state",
]
_TAG_NAMES = ["_field", r"(tag|entity|var).*", r"(?!name|_measurement).*", ".*"]
"""Both in order of preference."""
_BESIDE_VALUES = re.compile(
    rf"{QUALITY_NAME.pattern}|.*(time|stamp|status|index|table|unit|type|flag).*|(.*[\W_]|tag|point)?id|(v|int|str(ing)?)[\W_]?value"
)
_TIME_WORD = re.compile(r"(?:date[\W_]?)?time(?:[\W_]?stamp)?|date|zeit(?:stempel)?|(?<![a-z])ts?(?![a-z])")
_VALUE_WORDS = {"value", "valuey", "val", "pv", "quality"}
_SAMPLED = 200


def long_columns(block: Block, layout: Layout, readings: Collection[str]) -> tuple[str, str] | None:
    """The names of the tags' and values' columns, if the table has such and no other measurement."""
    roles = {*map(name_key, (*layout.machine, *layout.time, mark_field(layout))), *readings}
    keys = [key for key in block.cells if key not in roles]
    tags = [key for name in _TAG_NAMES for key in keys if TAG_NAME.fullmatch(key) and re.fullmatch(name, key)]
    values = [key for name in _VALUE_NAMES for key in keys if re.fullmatch(name, key)]
    if not tags or not values or not _numbers(block.cells[values[0]]).count():
        return None
    others = (key for key in keys if key not in (*tags, values[0]) and not _BESIDE_VALUES.fullmatch(key))
    if any(_numbers(block.cells[key]).drop_nulls().n_unique() > 1 for key in others):
        return None
    return block.names[tags[0]], block.names[values[0]]


def _numbers(column: pl.Series) -> pl.Series:
    sample = column.gather_every(1 + len(column) // (10 * _SAMPLED)).cast(pl.String)
    return sample.str.replace(",", ".", literal=True).str.extract(r"^\s*([-+]?[0-9.]+)( |$)")


def by_clock(block: Block, layout: Layout) -> Iterator[Block]:
    """A block for each time column, with the readings that belong to it."""
    time = name_key(layout.time[0]) if len(layout.time) == 1 else None
    clocks = _other_clocks(block, time, layout) if time in block.cells and time else {}
    if not time or not clocks:
        yield block
        return
    taken = {*clocks, *(key for keys in clocks.values() for key in keys)}
    machine = [key for key in map(name_key, layout.machine) if key in block.cells]
    clocks[time] = [key for key in block.cells if key not in {*taken, time, *machine}]
    # A row of totals or units says so only under the first time column.
    worded = block.cells[time].cast(pl.String).str.contains(r"^\D*\pL\D*$").fill_null(False)
    for clock, keys in clocks.items():
        cells = {
            time if key == clock else key: own
            for key, own in block.cells.items()
            if key in {clock, *machine, *keys}
        }
        typed = {
            time if key == clock else key: block.typed[key] for key in block.typed.keys() & {clock, *keys}
        }
        # A slower tag's columns end before the others do.
        filled = pl.select(pl.any_horizontal(cells[key].is_not_null() for key in (time, *keys))).to_series()
        kept = filled if clock == time else filled & ~worded
        yield replace(block, cells=cells, typed=typed).filtered(kept.to_numpy())


def _other_clocks(block: Block, time: str, layout: Layout) -> dict[str, list[str]]:
    """A time column's readings share its name's other words. Where it has none, they follow it."""
    machine = [*map(name_key, layout.machine)]
    keys = [key for key in block.cells if key not in machine]
    timed = [key for key in keys if key != time and (_TIME_WORD.search(key) or _stem(key) == _stem(time))]
    timed = [key for key in timed if _is_alike(block.cells[key], block.cells[time])]
    readings = [key for key in keys if key != time and key not in timed]
    clocks: dict[str, list[str]] = {}
    for clock in timed:
        words = _words(_TIME_WORD.sub(" ", clock))
        named = [key for key in readings if words and words <= _words(key)]
        # A run time beside a run speed is no clock, unless the first is a tag's too or this ends early.
        if not (
            _TIME_WORD.sub("", time).strip()
            or block.cells[clock].null_count() != block.cells[time].null_count()
        ):
            named = [key for key in named if _words(key) - _VALUE_WORDS == words]
        if _stem(clock) == _stem(time) and keys[keys.index(clock) - 1] in readings:
            named = [*takewhile(readings.__contains__, keys[keys.index(clock) + 1 :])]
        if named:
            clocks[clock] = named
    return clocks


def _stem(key: str) -> str:
    return re.sub(r"[\W\d_]+$", "", key)


def _words(key: str) -> set[str]:
    return {*re.findall(r"[^\W_]+", key)}


def _filled(column: pl.Series) -> pl.Series:
    """The cells that hold a digit, as texts."""
    texts = column.cast(pl.String).str.strip_chars()
    return texts.filter(texts.str.contains("[0-9]"))


def _is_alike(column: pl.Series, time: pl.Series) -> bool:
    """Whether it keeps time in the same way, unlike a cycle time or the date of the last service."""
    own, theirs = (_filled(cells.drop_nulls().head(_SAMPLED)) for cells in (column, time))
    if not len(own) or not len(theirs):
        return False
    numbers, others = (
        cells.cast(pl.Float64, strict=False).drop_nulls().to_numpy() for cells in (own, theirs)
    )
    if 2 * len(others) > len(theirs):
        overlap = len(numbers) and numbers.min() <= others.max() and numbers.max() >= others.min()
        alike = overlap and (numbers[1:] >= numbers[:-1]).mean() > 0.9 if len(numbers) > 1 else overlap
    else:
        one, two = (re.sub(r"[0-9]+|[A-Za-z]+", "0", cells[len(cells) // 2])[:9] for cells in (own, theirs))
        alike = one == two
    return bool(alike) and 2 * own.n_unique() * len(theirs) > theirs.n_unique() * len(own)
