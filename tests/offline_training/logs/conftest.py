import pytest

from modewatch.offline_training.logs.reading import LogOptions, read_training_log


@pytest.fixture
def write(tmp_path):
    def write(content, name="later.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture
def read(write):
    """Read texts as training logs, with no maintenance needed unless an option speaks of it."""

    def read(*contents, **options):
        paths = [write(content, f"log{number or ''}.csv") for number, content in enumerate(contents)]
        about_maintenance = {"events", "maintenance", "interval", "run_to_failure", "modes_only"} & set(
            options
        )
        if not about_maintenance and not any("maintenance" in str(content) for content in contents):
            options["modes_only"] = True
        return read_training_log(paths, LogOptions(**options))

    return read
