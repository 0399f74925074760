"""Which work orders were carried out, by the statuses of SAP PM and Maximo and by plain words."""

import re
from enum import IntEnum

import numpy as np
import polars as pl

from modewatch.models.errors import InputError
from modewatch.models.records import Flags, Ints
from modewatch.models.schema.layout import Layout
from modewatch.models.schema.spelling import counted, listed, name_key, quoted
from modewatch.offline_training.logs.cells.numbers import distinct
from modewatch.offline_training.logs.order_times import bare
from modewatch.offline_training.logs.tables.blocks import Block


class _Status(IntEnum):
    """An order that has several, as in SAP's "REL CNF", has the first of these."""

    CALLED_OFF = 0
    DONE = 1
    WAITING = 2
    UNKNOWN = 3
    BLANK = 4


_NAME = re.compile(r".*(status|stat)|(order|wo)?state|sttxt|ustxt")
_TICK_BOX = re.compile(r"(is)?(done|completed?|executed|closed|cancell?ed)")
_WORDS = [
    r"can|canc\w*|dlfl|dlt|ncmp|lövm|storn\w*|void\w*|reject\w*|delet\w*|duplicate"
    r"|not (comp|done|exec|clos)\w*",
    r"comp|complete\w*|close\w*|clsd|teco|cnf|noco|done|executed|finished|resolved|tabg|abgs|rück|erledigt",
    r"w?sch\w*|w?appr\w*|wmatl|wpcond|inprg|progress|started|open|plan\w*|crtd|rel|released|created|new|draft"
    r"|hold|pending|wait\w*|assigned|requested|deferred|overdue|incomplete|osno|nopr|er[öo]f|frei|offen|geplant",
]
_TICKED, _UNTICKED = ("1", "true", "yes", "y", "x"), ("", "0", "false", "no", "n")


def status_columns(block: Block, layout: Layout, keys: list[str], beside_others: bool) -> list[str]:
    """A lone column of other statuses, such as BROKEN, is none: it names the kinds."""
    named = [key for key in keys if _NAME.fullmatch(bare(key))]
    boxes = [key for key in keys if _TICK_BOX.fullmatch(bare(key)) and block.cells[key].count()]
    boxes = [
        key for key in boxes if {*map(name_key, distinct(block.cells[key])[0])} <= {*_TICKED, *_UNTICKED}
    ]
    if beside_others or layout.done:
        return named + boxes
    return [key for key in named if (_statuses(key, block.cells[key]) < _Status.UNKNOWN).any()] + boxes


def carried_out(block: Block, layout: Layout, keys: list[str]) -> Flags:
    statuses = {key: _statuses(key, block.cells[key]) for key in keys}
    key = max(
        keys,
        key=lambda key: (_NAME.fullmatch(bare(key)) is not None, np.sum(statuses[key] < _Status.UNKNOWN)),
    )
    (texts, indices), own = distinct(block.cells[key]), statuses[key]
    unknown = {texts[index] for index in indices[own == _Status.UNKNOWN]} - {block.names[key]}
    if layout.done:
        done = np.any([_is_among(block.cells[key], layout.done) for key in keys], axis=0)
    elif len(unknown) > 1 or (unknown and (own < _Status.UNKNOWN).any()):
        raise InputError(
            f"{block.table.label}: cannot tell whether orders whose {quoted(block.names[key])} is "
            f"{listed(sorted(unknown), 5)} were carried out. Give --done STATUS for each status that says so."
        )
    else:
        done = (own != _Status.WAITING) & (np.min([*statuses.values()], axis=0) != _Status.CALLED_OFF)
    if left := [texts[index] for index in indices[~done] if texts[index]]:
        block.table.notes.append(
            f"Ignored {counted(len(left), 'order')} not carried out: {listed(sorted({*left}), 5)}."
        )
    kept: Flags = done
    return kept


def _statuses(key: str, column: pl.Series) -> Ints:
    texts, indices = distinct(column)
    words = [name_key(text).replace("_", " ") for text in texts]
    if _TICK_BOX.fullmatch(name := bare(key).removeprefix("is")):
        words = [name if word in _TICKED else "" if "canc" in name else "open" for word in words]
    found = [
        next((at for at, sign in enumerate(_WORDS) if re.search(rf"\b({sign})\b", word)), _Status.UNKNOWN)
        if word
        else _Status.BLANK
        for word in words
    ]
    return np.array(found, np.int64)[indices]


def _is_among(column: pl.Series, statuses: tuple[str, ...]) -> Flags:
    texts, indices = distinct(column)
    wanted = {*map(name_key, statuses)}
    return np.array([bool({key, *key.split()} & wanted) for key in map(name_key, texts)], np.bool_)[indices]
