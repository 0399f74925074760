"""Time reading logs and writing estimates, each in a fresh process, on random readings of 20 sensors."""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SENSORS = 20
MACHINES = 1000


def frame(rows, start=0, machines=MACHINES):
    """Rows in the order a plant logs them: every machine, minute by minute."""
    import numpy as np
    import polars as pl

    rng, row = np.random.default_rng(start), np.arange(start, start + rows)
    return pl.DataFrame(
        {
            "machine": "pump-" + pl.Series(row % machines).cast(pl.String),
            "time": pl.Series(1_736_899_200_000 + row // machines * 60_000).cast(pl.Datetime("ms")),
            **{f"s{number}": rng.normal(100, 3, rows).round(4) for number in range(SENSORS)},
            "maintenance": (rng.random(rows) < 0.001).astype(np.int8),
        }
    )


def write_csv(path, rows, machines=MACHINES, **style):
    style = {"datetime_format": "%Y-%m-%dT%H:%M:%SZ"} | style
    with path.open("wb") as file:
        for start in range(0, rows, 200_000):
            frame(min(200_000, rows - start), start, machines).write_csv(
                file, include_header=not start, **style
            )


def write_folder(path, rows):
    path.mkdir()
    for number in range(100):
        frame(rows // 100, number, machines=1).drop("machine").write_csv(path / f"{number}.csv")


def write_long(path, rows):
    frame(rows // SENSORS).drop("maintenance").unpivot(
        index=["machine", "time"], variable_name="tag"
    ).write_csv(path)


def write_workbook(path, rows):
    import openpyxl

    workbook, table = openpyxl.Workbook(write_only=True), frame(rows)
    sheet = workbook.create_sheet()
    for row in (table.columns, *table.iter_rows()):
        sheet.append(row)
    workbook.save(path)


def write_european(path, rows):
    write_csv(path, rows, separator=";", decimal_comma=True, datetime_format="%d.%m.%Y %H:%M")


def cases(largest):
    return [
        ("CSV", 1000, write_csv),
        ("CSV", largest // 100, write_csv),
        ("CSV", largest // 10, write_csv),
        ("CSV", largest, write_csv),
        ("CSV, 100 files", 100_000, write_folder),
        ("CSV, decimal commas", 300_000, write_european),
        ("CSV, long form", 1_000_000, write_long),
        ("Parquet", 1_000_000, lambda path, rows: frame(rows).write_parquet(path)),
        ("JSON Lines", 100_000, lambda path, rows: frame(rows).write_ndjson(path)),
        ("xlsx", 10_000, write_workbook),
    ]


def measure(path):
    """Print the seconds to import, read and write, the CPU time of the last two, and peak memory."""
    start = time.perf_counter()
    from modewatch.offline_training.logs.reading import LogOptions, read_training_log
    from modewatch.offline_training.logs.writing import Labels, Times, write_table

    imported, cpu = time.perf_counter(), time.process_time()
    log = read_training_log([path], LogOptions(modes_only=True))
    read, peak = time.perf_counter(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    events = log.events
    columns = {"machine": Labels(events.machine, log.machines), "time": Times(events.time, log.layout)}
    columns["mode"] = Labels(events.machine % 2, ["healthy", "worn"])
    columns |= {f"estimate{number}": events.values[:, number] / 7 for number in range(5)}
    write_table(path.with_name("out.csv"), columns)
    print(
        json.dumps(
            [imported - start, read - imported, time.perf_counter() - read, time.process_time() - cpu, peak]
        )
    )


def child(*arguments):
    # Also for writing the logs: a process inherits its parent's peak of memory.
    command = [sys.executable, "-m", "benchmarks.logs", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000, help="of the largest log")
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--write", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        measure(options.measure)
    elif options.write:
        _, rows, write = cases(options.rows)[int(options.write[0])]
        write(Path(options.write[1]), rows)
    else:
        print("| log | rows | import, s | read, s | write, s | both, µs a row | CPU, µs a row | peak, GB |")
        print("|---|--:|--:|--:|--:|--:|--:|--:|")
        for number, (name, rows, _) in enumerate(cases(options.rows)):
            with tempfile.TemporaryDirectory() as folder:
                child("--rows", options.rows, "--write", number, Path(folder, "log"))
                imports, read, write, cpu, peak = json.loads(child("--measure", Path(folder, "log")))
            cells = [imports, read, write, (read + write) / rows * 1e6, cpu / rows * 1e6, peak * 1024 / 1e9]
            print(f"| {name} | {rows:,} | {' | '.join(f'{cell:.2f}' for cell in cells)} |", flush=True)


if __name__ == "__main__":
    main()
