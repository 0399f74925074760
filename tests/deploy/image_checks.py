"""The built image at work. `make image-test` builds it and runs this file, which `make test` leaves out.

With no container engine, the image's own user, environment and entry point run in a chroot of its files,
mounted read-only in a private mount namespace, on the host's loopback.
"""

import csv
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest

from tests.broker import free_ports, shared_broker
from tests.deploy.monitoring import answers, program, run
from tests.service.web import plant
from tests.serving import modewatch, until

STORE = Path(os.environ["IMAGE_STORE"])
MOUNT = """
mount --bind "$0" "$0" && mount -o remount,bind,ro "$0"
mount --bind "$1" "$0/data" && mount -o remount,bind,ro "$0/data"
mount --rbind /dev "$0/dev" && mount --rbind /proc "$0/proc"
mount -t tmpfs -o "$2" tmpfs "$0/tmp"
shift 2 && exec chroot "$@"
"""


def buildah(*arguments):
    storage = ("--root", STORE / "storage", "--runroot", STORE / "run", "--storage-driver", "vfs")
    return run("buildah", *storage, *arguments).strip()


class Image:
    def __init__(self, root, data):
        self.root, self.data = root, data
        self.config = json.loads(buildah("inspect", "--type", "image", "modewatch:local"))["Docker"]["config"]

    def command(self, *arguments, scratch="rw", **variables):
        # The image listens on every interface, which is right only inside a network of its own.
        settings = [*self.config["Env"], "MODEWATCH_HOST=127.0.0.1", *map("=".join, variables.items())]
        return [
            *("unshare", "--mount", "sh", "-ec", MOUNT, self.root, self.data, scratch),
            *(f"--userspec={self.config['User']}", "--groups=", self.root),
            *("env", "--ignore-environment", f"--chdir={self.config['WorkingDir']}", *settings, *arguments),
        ]

    def run(self, *arguments, **options):
        return subprocess.run(self.command(*arguments, **options), capture_output=True, text=True)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    """Its /data holds a model with other columns and another clock than the build's own."""
    data = tmp_path_factory.mktemp("data")
    data.chmod(0o755)
    past = plant.write_log(data / "past.csv", plant.history("cycles", "abcdef", 300, seed=0))
    log = plant.write_log(data / "log.csv", plant.history("cycles", map(str, range(20)), 75, seed=2))
    modewatch("train", past, "-o", data / "model.json")
    modewatch("predict", data / "model.json", log, "--last", "-o", data / "expected.csv")
    container = buildah("from", "--pull-never", "modewatch:local")
    try:
        yield Image(buildah("mount", container), data)
    finally:
        buildah("rm", container)


def means(text):
    return {row["machine"]: float(row["remaining_mean"]) for row in csv.DictReader(text.splitlines())}


def test_it_runs_as_a_plain_user_on_a_read_only_root(image):
    assert image.run("id", "--user").stdout == "10001\n"
    assert "Read-only file system" in image.run("touch", "/var/tmp/file").stderr
    refused = image.run("modewatch", "--help", scratch="ro")
    assert (refused.returncode, "--tmpfs /tmp" in refused.stderr) == (2, True)


def test_it_serves_what_predict_writes_from_kafka_without_compiling(image, tmp_path):
    (port,) = free_ports(1)
    settings = {"MODEWATCH_BOOTSTRAP_SERVERS": shared_broker().address, "MODEWATCH_PORT": str(port)}
    expected = means((image.data / "expected.csv").read_text())
    _, *health_check = image.config["Healthcheck"]["Test"]
    assert image.run(*health_check, **settings).returncode == 1

    command = image.command(
        *image.config["Entrypoint"], *image.config["Cmd"], NUMBA_DEBUG_CACHE="1", **settings
    )
    output, client, began = tmp_path / "output", plant.Client(f"http://127.0.0.1:{port}"), time.monotonic()
    with output.open("w") as file, subprocess.Popen(command, stdout=file) as service:
        try:
            until(lambda: answers(f"{client.url}/readyz"))
            print(f"\nReady {time.monotonic() - began:.1f} s after the start.")
            assert image.run(*health_check, **settings).returncode == 0
            assert image.run("modewatch", "publish", "model.json", "log.csv", **settings).returncode == 0
            until(lambda: client.series()["modewatch_messages_total"] == {(): 20 * 75})
            served = {name: value for (name,), value in client.series()["modewatch_remaining_mean"].items()}
            assert served == pytest.approx(expected, rel=1e-9)
            assert "modewatch" in client.get("/")
            assert client.json("/api/machine?name=0")["distribution"]
            run("promtool", "check", "metrics", text=client.get("/metrics"))
        finally:
            service.terminate()
    assert service.returncode == 0
    assert "data loaded" in output.read_text()
    assert "data saved" not in output.read_text()


@pytest.mark.timeout(900)
def test_its_kernels_load_and_run_on_an_older_cpu(image):
    """QEMU plays a CPU with no AVX, on which code built for this machine would not run."""
    shutil.copy(program("qemu-x86_64-static"), image.data / "qemu")
    python = "/data/qemu -cpu Nehalem /opt/modewatch/bin/python"
    script = f"""
        modewatch --help >/dev/null
        export NUMBA_CACHE_DIR=/tmp/kernels NUMBA_DEBUG_CACHE=1
        {python} -c 'import llvmlite.binding as b; print("CPU", b.get_host_cpu_name())' >&2
        {python} /opt/modewatch/bin/modewatch predict model.json log.csv --last -o /tmp/out.csv >&2
        cat /tmp/out.csv
    """
    done = image.run("sh", "-ec", script)
    assert done.returncode == 0, done.stderr
    assert "CPU nehalem" in done.stderr
    assert "data loaded" in done.stderr
    assert "data saved" not in done.stderr
    assert means(done.stdout) == pytest.approx(means((image.data / "expected.csv").read_text()), rel=1e-9)
