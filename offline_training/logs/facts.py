"""Reading tables of machines: one row for each, with facts such as its model, site or year."""

from collections.abc import Collection, Sequence
from contextlib import closing
from itertools import compress

import numpy as np

from modewatch.models.errors import InputError
from modewatch.models.schema.facts import FactTable
from modewatch.models.schema.layout import Column, Layout
from modewatch.models.schema.spelling import listed, name_key, natural_order, quoted
from modewatch.offline_training.logs.gathering import Gathering
from modewatch.offline_training.logs.merging import part_readings
from modewatch.offline_training.logs.options import Source
from modewatch.offline_training.logs.tables.blocks import ExpectedColumns
from modewatch.offline_training.logs.tables.sources import read_blocks


def gather_facts(sources: Sequence[Source], layout: Layout, ignore: Collection[str] = ()) -> Gathering:
    machine = layout.machine or ("machine",)
    own = Layout(machine=machine, time=(), missing=layout.missing)
    own = own.changed(decimal=layout.decimal, decimal_inferred=layout.decimal_inferred)
    gathering = Gathering(own, only=layout.facts or None, ignore=[*ignore, *layout.time])
    for block in read_blocks(sources, ExpectedColumns.of(layout, (), [*machine, *layout.facts])):
        if block.cells:
            gathering.add_facts(block)
    if sources and not gathering.machines:
        raise InputError("what --facts names holds no rows. Give a table with a row for each machine.")
    return gathering


def with_new_facts(layout: Layout, gathering: Gathering, machines: Sequence[str], notes: list[str]) -> Layout:
    """A training log's layout, with a further column for each fact."""
    if not gathering.parts:
        return layout
    columns, taken = [], {name_key(column.name) for column in layout.columns}
    for key in sorted(gathering.tallies, key=natural_order):
        tally = gathering.tallies[key]
        if key in taken:
            raise InputError(
                f"both the log and {gathering.label} have a column {quoted(tally.name)}. Rename one."
            )
        if isinstance(verdict := tally.judge(layout), Column):
            columns.append(verdict)
            if verdict.categories is None and (words := list(tally.real_words(layout))):
                notes.append(f"Read words in the fact {quoted(tally.name)} as missing: {listed(words, 3)}.")
        else:
            notes.append(f"Ignored the fact {quoted(tally.name)}: {verdict}.")
    facts: dict[str, dict[str, float]] = {column.name: {} for column in columns}
    layout = _entered(layout.changed(columns=(*layout.columns, *columns), facts=facts), gathering)
    if columns and len(without_facts(layout, machines)) == len(machines):
        raise InputError(
            f"the facts are of machines such as {listed(list(gathering.machines)[:3])}, but the log has "
            f"{listed(machines, 3)}. Name the machines alike in both."
        )
    return layout


def with_facts(layout: Layout, sources: Sequence[Source]) -> Layout:
    """A model's layout, with these tables' facts added to those that it remembers, or in their place."""
    if not sources:
        return layout
    if not layout.facts:
        raise InputError("the model uses no facts. Leave out --facts, or train with it.")
    with closing(gather_facts(sources, layout)) as gathering:
        if not gathering.tallies:
            raise InputError(
                f"{gathering.label} has none of the model's facts, which are {listed(list(layout.facts))}."
            )
        for column in layout.columns:
            tally = gathering.tallies.get(name_key(column.name))
            words = list(tally.real_words(layout)) if tally and not tally.numbers else []
            if words and column.categories is None:
                raise InputError(
                    f"{gathering.label}: {quoted(column.name)} must hold numbers, not {listed(words, 2)}."
                )
        return _entered(layout, gathering)


def without_facts(layout: Layout, machines: Sequence[str]) -> list[str]:
    """The machines of which a model that uses facts knows none."""
    unknown = [np.isnan(facts).all() for facts in FactTable(layout).of(machines)] if layout.facts else []
    return list(compress(machines, unknown))


def _entered(layout: Layout, gathering: Gathering) -> Layout:
    machines = list(gathering.machines)
    given: dict[str, dict[str, float]] = {name: {} for name in layout.facts}
    for part in gathering.parts:
        places, values = part_readings(gathering, part, layout)
        for row, position in np.argwhere(~np.isnan(values)).tolist():
            name, machine = layout.columns[places[position]].name, machines[part.machine[row]]
            if given[name].setdefault(machine, value := float(values[row, position])) != value:
                raise InputError(
                    f"{part.where(row)} gives machine {quoted(machine)} a second {quoted(name)}. "
                    "Keep one row for each machine. What changes over time belongs in the log."
                )
    return layout.changed(
        facts={name: dict(sorted((layout.facts[name] | given[name]).items())) for name in given}
    )
