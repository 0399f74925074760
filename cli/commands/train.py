"""Learn modes, the condition and maintenance forecasts from logs."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from modewatch.cli.log_options import add_training_log_options, log_options
from modewatch.models.schema.lengths import length_of_time


def add_options(parser: ArgumentParser) -> None:
    parser.add_argument("logs", metavar="LOG", type=Path, nargs="+", help="files or folders")
    parser.add_argument(
        "-o", "--output", metavar="MODEL", type=Path, required=True, help="the model file to write"
    )
    add_training_log_options(parser)
    model = parser.add_argument_group("model")
    model.add_argument(
        "--planned",
        metavar="KIND",
        action="append",
        default=[],
        help="maintenance that stays out of the headline forecast and the alerts; repeatable",
    )
    model.add_argument(
        "--step", help="gather readings into steps of this length, such as 15m (default: their spacing)"
    )
    model.add_argument(
        "--modes", metavar="K", type=int, help="the number of modes (default: by cross-validation)"
    )
    model.add_argument(
        "--family",
        choices=("asymmetric", "independent", "shared", "tree"),
        default="asymmetric",
        help="the networks that modes may have (default: asymmetric)",
    )
    model.add_argument(
        "--lags", action="store_true", help="let each mode predict readings from those of the step before"
    )
    model.add_argument(
        "--forecaster",
        choices=("auto", "age", "chain", "phases", "trend", "degradation", "trees"),
        default="auto",
        help="default: auto, which blends them by cross-validation",
    )
    model.add_argument(
        "--thorough", action="store_true", help="choose the modes with 10 folds and 30 restarts"
    )
    model.add_argument(
        "--from",
        metavar="MODEL",
        dest="earlier",
        type=Path,
        help="keep this model's mode names, severities, horizons and limits",
    )
    model.add_argument("--seed", metavar="N", type=int, default=0, help="the same seed gives the same model")
    model.add_argument(
        "--false-episode-every",
        metavar="H",
        help="how seldom a healthy machine may look abnormal (default: the history's length, up to 30d)",
    )


def run(options: Namespace) -> None:
    from modewatch.models.files import check_output
    from modewatch.models.model_file import load_model, save_model
    from modewatch.offline_training.finishing.description import describe_model
    from modewatch.offline_training.logs.reading import read_training_log
    from modewatch.offline_training.training import TrainingOptions, train

    def progress(stage: str) -> None:
        print(f"{stage} ...", file=sys.stderr, flush=True)

    check_output(options.output, [*options.logs, *options.events, *options.facts])
    earlier = load_model(options.earlier) if options.earlier else None
    log = read_training_log(options.logs, log_options(options))
    settings = TrainingOptions(
        step=length_of_time("--step", options.step, log.layout.timestamps),
        modes=options.modes,
        family=options.family,
        lags=options.lags,
        forecaster=options.forecaster,
        seed=options.seed,
        thorough=options.thorough,
        planned=options.planned,
        keep=options.keep,
        load=options.load,
        limit=options.limit,
        false_episode_every=length_of_time(
            "--false-episode-every", options.false_episode_every, log.layout.timestamps
        ),
        modes_only=options.modes_only,
        earlier=earlier,
    )
    model = train(log, settings, progress)
    save_model(model, options.output)
    print(f"{describe_model(model)}\n\nWrote {options.output}")
