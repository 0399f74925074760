"""Events files as maintenance systems export them: which columns name the machine and the kind."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

import numpy as np
import polars as pl

from modewatch.models.errors import InputError
from modewatch.models.schema.layout import Layout
from modewatch.models.schema.marks import GROUP_SEPARATOR, KIND_COLUMNS, KIND_SEPARATORS, mark_field
from modewatch.models.schema.spelling import counted, listed, name_key, natural_order, tidy
from modewatch.offline_training.logs.cells.numbers import distinct
from modewatch.offline_training.logs.order_statuses import carried_out, status_columns
from modewatch.offline_training.logs.order_times import bare, order_times
from modewatch.offline_training.logs.tables.blocks import Block

TIME, KIND = "(time)", "(kind)"

# Each pattern is for a `bare` name, and covers SAP's and Maximo's fields and captions.
_MACHINE = re.compile(
    r"(asset|equipment|equip|machine|device|unit|maschine)(id|no|nr|num|number|name|tag|code)?|equnr"
)
_KINDS = [
    r"(work|order|workorder|wo|maint\w*|job|event)type|auart|auftragsart",
    r".*activitytype|ilart|(problem|failure)code",
]
_NO_KIND = re.compile(
    r".*(desc|text|comment|remark|note|summary|hours|hrs|minutes|priority|technician|by|siteid|plant|location)s?"
    r"|.*(descr|cost|price|duration|downtime).*|(work)?(order|ticket|wo)(id|no|nr|num|number)?|id|aufnr|site"
    r"|(actual)?(end|finish|stop)(time|date)?"
)


def as_events(block: Block, layout: Layout, machines: Collection[str]) -> tuple[Block, str | None]:
    """The orders that were done, under the log's machine columns, TIME and KIND; and the kinds' group."""
    texts = [key for key, column in block.cells.items() if column.dtype == pl.String]
    # SAP's lists pad every cell with spaces.
    block.cells.update({key: block.cells[key].str.strip_chars().replace("", None) for key in texts})
    sources = _machine_columns(block, layout, machines)
    kinds = {name_key(mark_field(layout)), *KIND_COLUMNS, *_learned_groups(layout)}
    others = [key for key in block.cells if key not in sources.values()]
    time, timed = order_times(block, layout, [key for key in others if key not in kinds])
    others = [key for key in others if key not in timed]
    statuses = status_columns(block, layout, [key for key in others if key not in kinds], len(others) > 1)
    exported = bool(statuses or len(timed) > len(layout.time) or [*sources] != [*sources.values()])
    kind, group = _kind_column(block, layout, [key for key in others if key not in statuses], exported)
    sources |= {TIME: timed[0]} | ({KIND: kind} if kind else {})
    cells = {key: block.cells[source] for key, source in sources.items()} | {TIME: time}
    names = {key: block.names[source] for key, source in sources.items()}
    typed = {TIME: block.typed[timed[0]]} if len(timed) == 1 and timed[0] in block.typed else {}
    events = Block(block.table, names, cells, block.rows, typed)
    if statuses:
        events = events.filtered(carried_out(block, layout, statuses))
    return _placed(events, machines) if exported else events, group


def _placed(events: Block, machines: Collection[str]) -> Block:
    """Unlike a file made for this, an export also has orders for buildings, and orders with no type."""
    cells, notes = dict(events.cells), events.table.notes
    own = [key for key in cells if key not in (TIME, KIND)]
    if len(own) == 1:
        cells[own[0]] = _as_logged(cells[own[0]], machines)
    if KIND in cells:
        cells[KIND] = cells[KIND].cast(pl.String).fill_null("1")
    timed = cells[TIME].is_not_null().to_numpy()
    named = np.any([cells[key].is_not_null().to_numpy() for key in own] or [timed], axis=0)
    if lacking := np.count_nonzero(timed != named):
        notes.append(f"Ignored {counted(int(lacking), 'order')} with no machine or no time.")
    notes.append(f"Read the events from {listed(list(events.names.values()))}.")
    return replace(events, cells=cells).filtered(timed & named)


def _learned_groups(layout: Layout) -> set[str]:
    return {name_key(kind).partition(GROUP_SEPARATOR)[0] for kind in layout.kinds if GROUP_SEPARATOR in kind}


def _machine_columns(block: Block, layout: Layout, machines: Collection[str]) -> dict[str, str]:
    """For each of the log's machine columns, the file's. Under another name, it holds the log's machines."""
    named = [*map(name_key, layout.machine or ("machine",))]
    given = [*map(name_key, layout.events_machine)]
    if given and all(key in block.cells for key in given):
        return dict(zip(named, given, strict=False))
    if (own := {key: key for key in named if key in block.cells}) or len(named) > 1:
        return own
    known, scores = {*map(_plain, machines)}, {}
    for key, column in block.cells.items():
        texts = [*filter(None, map(tidy, distinct(column)[0]))]
        found = [text for text in texts if _plain(text) in known]
        called = bool(_MACHINE.fullmatch(bare(key)))
        # A priority or a cost may equal a machine's number by chance.
        if (called and (layout.machine or len(texts) > 1)) or not all(map(str.isdigit, found)):
            scores[key] = (len(found), called)
    if not scores and layout.machine:
        block.require(named[0], "Name its column for the machine with --events-machine COL.")
    return {named[0]: max(scores, key=scores.__getitem__)} if scores else {}


def _plain(machine: str) -> str:
    """Without case and leading zeros, which SAP adds to every equipment number."""
    return str(natural_order(tidy(machine))[0])


def _as_logged(column: pl.Series, machines: Collection[str]) -> pl.Series:
    alike = Counter(map(_plain, machines))
    spellings = {_plain(name): name for name in machines if alike[_plain(name)] == 1}
    texts, indices = distinct(column)
    spelled = [spellings.get(_plain(text), text or None) for text in texts]
    return pl.Series(spelled, dtype=pl.String).gather(indices)


def _kind_column(
    block: Block, layout: Layout, keys: list[str], exported: bool
) -> tuple[str | None, str | None]:
    """The key of the column that names the kinds, and the group that those kinds belong to."""
    for key in (name_key(mark_field(layout)), *KIND_COLUMNS):
        if key in keys:
            return key, None
    groups = {
        key: tidy(re.sub(f"[{GROUP_SEPARATOR}{KIND_SEPARATORS}]", " ", block.names[key])) for key in keys
    }
    if found := [key for key in keys if name_key(groups[key]) in _learned_groups(layout)]:
        return found[0], groups[found[0]]
    if found := [key for name in _KINDS for key in keys if re.fullmatch(name, bare(key))]:
        return found[0], groups[found[0]] if len(keys) == 1 and not (exported or layout.kinds) else None
    found = [key for key in keys if not _NO_KIND.fullmatch(bare(key)) and not _is_free(block.cells[key])]
    if len(found) > 1 and not exported:
        fix = "Remove the others" if layout.columns else "Name it with --maintenance COL"
        raise InputError(
            f"{block.table.label}: cannot tell which of {listed([block.names[key] for key in found])} holds "
            f"the kind of maintenance. {fix}, or call that column 'kind'."
        )
    if len(found) != 1 or (exported and layout.kinds):
        if keys and not exported:
            block.table.notes.append(
                f"Found no kinds of maintenance in {listed([block.names[key] for key in keys])}."
            )
        return None, None
    return found[0], groups[found[0]]


def _is_free(column: pl.Series) -> bool:
    """Whether its values hardly recur, as with descriptions, costs and serial numbers."""
    return column.n_unique() > max(8, 0.7 * column.count())
