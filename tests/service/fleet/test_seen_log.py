"""What `export` makes of messages that are split, repeated, late or new to the model."""

import numpy as np
import pytest

from modewatch.models.errors import InputError
from modewatch.models.schema.layout import Column, Layout
from modewatch.offline_training.logs.writing import write_table
from modewatch.service.fleet.seen_log import seen_log
from modewatch.service.messages.routing import Router
from tests.service.bench import as_messages

LAYOUT = Layout(
    machine=("press", "die"),
    columns=(
        Column(name="flow"),
        Column(name="valve", categories=("open",)),
        *(Column(name=f"alarm {code}", field="alarm", code=code) for code in ("E1", "(other)")),
    ),
    kinds=("clean", "failure:seal"),
)


def exported(printers, layout, *sent):
    log = seen_log(printers.model.model_copy(update={"layout": layout}), Router(layout), [as_messages(sent)])
    columns = (*log.machine.values(), log.time, *log.cells.values())
    return [[cell if cell == cell else None for cell in row] for row in zip(*columns, strict=True)]


def test_messages_of_one_machine_and_time_are_one_row_with_their_texts(printers):
    die = {"press": "a/b", "die": 1}
    assert exported(
        printers,
        LAYOUT,
        die | {"time": 2, "flow": 1, "alarm": "E1"},
        die | {"time": 2, "flow": 9, "valve": "ajar", "alarm": ["E1", "E7"], "maintenance": "clean"},
        die | {"time": 2, "failure": "seal"},
        die | {"time": 1, "tag": "Valve", "value": "OPEN"},
        die | {"off": True},
        {"press": "a/b", "time": 3, "maintenance": "clean"},
        b"damaged",
    ) == [
        ["a/b", None, 3, None, None, None, "clean"],
        ["a/b", "1", 1, None, "open", None, None],
        ["a/b", "1", 2, 1, "ajar", "E1+E7", "clean+failure:seal"],
    ]


def test_a_text_is_never_changed_for_a_spreadsheets_sake(tmp_path):
    with pytest.raises(InputError, match="parquet"):
        write_table(tmp_path / "log.csv", {"machine": np.array(["=a"], object)}, verbatim=True)
