"""A generated log, and the many ways in which people save it. Nothing here uses the reader's code."""

import csv
import gzip
import io
import json
import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import openpyxl
import polars as pl
from hypothesis import strategies as st

MACHINES = ("007", "7", "Düse 2")
SENSORS = ("flow", "pressure", "state")
ZONE = "America/New_York"
TIME_SPELLINGS = {
    "iso": lambda t: [f"{t:%Y-%m-%dT%H:%M:%SZ}"],
    "naive": lambda t: [f"{t:%Y-%m-%d %H:%M:%S}.000"],
    "offset": lambda t: [t.astimezone(ZoneInfo(ZONE)).isoformat()],
    "local": lambda t: [f"{t.astimezone(ZoneInfo(ZONE)):%Y-%m-%d %H:%M}"],
    "day first": lambda t: [f"{t:%d/%m/%Y %H:%M}"],
    "month first": lambda t: [f"{t.month}/{t.day}/{t:%y %I:%M:%S %p}"],
    "named month": lambda t: [f"{t:%a, %d %b %Y %H:%M:%S} GMT"],
    "two columns": lambda t: [f"{t:%d.%m.%Y}", f"{t:%H.%M.%S}"],
    "seconds": lambda t: [int(t.timestamp())],
    "milliseconds": lambda t: [int(t.timestamp()) * 1000],
    "compact": lambda t: [f"{t:%Y%m%d%H%M%S}"],
}
STYLES = st.fixed_dictionaries(
    {
        "format": st.sampled_from(["csv", "csv", "csv", "jsonl", "parquet", "xlsx"]),
        "separator": st.sampled_from(",;\t|"),
        "encoding": st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
        "newline": st.sampled_from(["\n", "\r\n", "\r"]),
        "time": st.sampled_from(list(TIME_SPELLINGS)),
        "number": st.sampled_from(["1234.5", "1234,5", "1,234.5", "1.234,5", "1 234,5"]),
        "missing": st.sampled_from(["", "NA", "n/a", "NaN", "null", "#N/A", "-"]),
        "no_mark": st.sampled_from(["", "0", "FALSE"]),
        "files": st.integers(1, 3),
        "seed": st.integers(0, 99),
        **dict.fromkeys(["gzip", "long", "shuffled", "shouting", "titles", "gaps", "events"], st.booleans()),
    }
)


def generated(rows=16):
    """Records of machines that wear until they are serviced. The times span a change of the clocks."""
    rng, records = random.Random(0), []
    for machine in MACHINES:
        wear = 0
        for step in range(rows):
            wear += rng.choice([1, 2])
            mark = rng.choice(["purge", "clean"]) if wear > 7 else None
            records.append(
                {
                    "machine": machine,
                    "time": datetime(2024, 3, 7, 9, 30, tzinfo=UTC) + timedelta(hours=12 * step),
                    "flow": round(rng.gauss(-wear, 1), 1) if rng.random() < 0.8 else None,
                    "pressure": round(rng.gauss(900 + 60 * wear, 30), 2),
                    "state": "träge" if wear + rng.random() > 5 else "run",
                    "maintenance": mark,
                }
            )
            wear = 0 if mark else wear
    return records


def saved(records, folder, style):
    """Write the records in a style. Returns the log's folder and the options that the style calls for."""
    rng = random.Random(style["seed"])
    clock = ["date", "time"] if style["time"] == "two columns" else ["time"]
    rows, events = [], []
    for record in records:
        keys = {"machine": record["machine"]}
        keys |= dict(zip(clock, TIME_SPELLINGS[style["time"]](record["time"]), strict=True))
        cells = {name: _cell(record[name], style) for name in SENSORS}
        if not style["events"]:
            cells["maintenance"] = record["maintenance"] or style["no_mark"]
        elif record["maintenance"]:
            events.append(keys | {"kind": record["maintenance"]})
        if style["long"]:
            rows += [keys | {"tag": tag, "value": str(value)} for tag, value in cells.items()]
        else:
            rows.append(keys | cells)
    if style["shuffled"]:
        rng.shuffle(rows)
    (folder / "logs").mkdir()
    share = -(-len(rows) // style["files"])
    for number in range(style["files"]):
        overlapping = rows[max(0, number * share - 3) : (number + 1) * share]
        _save(overlapping, folder / "logs" / f"part{number}", style, rng)
    options = {"time": clock, "timezone": ZONE if style["time"] == "local" else None}
    return folder / "logs", options | {
        "events": [_save(events, folder / "events", style, rng)] if events else []
    }


def _cell(value, style):
    if value is None:
        return style["missing"]
    if isinstance(value, str):
        return value
    *group, decimal = [mark for mark in style["number"] if not mark.isdigit()]
    return f"{value:,}".translate(str.maketrans({",": "".join(group), ".": decimal}))


def _save(rows, stem, style, rng):
    names = rng.sample(list(rows[0]), len(rows[0])) if style["shuffled"] else list(rows[0])
    header = [f" {name.upper()} " if style["shouting"] else name for name in names]
    body = [[row[name] for name in names] for row in rows]
    buffer = io.BytesIO()
    if style["format"] == "parquet":
        pl.DataFrame(body, schema=header, orient="row").write_parquet(buffer)
    elif style["format"] == "jsonl":
        lines = (json.dumps(dict(zip(header, row, strict=True)), ensure_ascii=False) for row in body)
        buffer.write(style["newline"].join(lines).encode(style["encoding"]))
    else:
        grid = [header, *body]
        if style["gaps"]:
            grid = [["", *row, ""] for row in [*grid[:3], [], *grid[3:], [""] * len(header)]]
        if style["titles"]:
            grid = [["Line 4, weekly export"], ["Time", "09:00"], [], *grid]
        _save_grid(grid, buffer, style)
    path = stem.with_suffix(f".{style['format']}" + ".gz" * style["gzip"])
    path.write_bytes(gzip.compress(buffer.getvalue()) if style["gzip"] else buffer.getvalue())
    return path


def _save_grid(grid, buffer, style):
    if style["format"] == "xlsx":
        workbook = openpyxl.Workbook()
        for row in grid:
            workbook.active.append(row)
        workbook.save(buffer)
    else:
        text = io.StringIO()
        csv.writer(text, delimiter=style["separator"], lineterminator=style["newline"]).writerows(grid)
        buffer.write(text.getvalue().encode(style["encoding"]))
