"""Write a log of simulated printer nozzles."""

import argparse
from pathlib import Path


def add_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, required=True, metavar="LOG", help="the CSV file to write")
    add(
        "--shape",
        choices=("readings", "intervals"),
        default="readings",
        help="a row every 15 minutes (default), or one per finished maintenance interval",
    )
    add("--printers", type=int, metavar="N", help="how many printers (default: 12)")
    add("--days", type=float, metavar="N", help="how long the log is (default: 30, or 365 for intervals)")
    add("--rows", type=int, nargs="+", metavar="N", help="rows per printer instead: one count, or one each")
    add("--truth", action="store_true", help="add the columns true_mode and true_remaining")
    add("--seed", type=int, default=0, metavar="N", help="the same seed gives the same log (default: 0)")


def run(options: argparse.Namespace) -> None:
    import shlex
    import sys

    from modewatch.offline_training.logs.writing import write_table
    from modewatch.offline_training.simulator.printers import simulate_printers

    columns = simulate_printers(
        printers=options.printers,
        days=options.days,
        rows=options.rows,
        shape=options.shape,
        seed=options.seed,
        truth=options.truth,
    )
    write_table(options.output, columns)
    train = ["modewatch", "train", str(options.output), "-o", "model.json"]
    if options.shape == "intervals":
        train += ["--interval", "interval"]
    if options.truth:
        train += ["--ignore", "true_mode", "--ignore", "true_remaining"]
    print(f"Wrote a simulated log. To learn from it: {shlex.join(train)}", file=sys.stderr)
