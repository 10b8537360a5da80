"""A real Dask scheduler and two workers, each with its own cache, all on 127.0.0.1."""

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path

import pytest

from commands.sweep.trainer import until
from mlperf_harness.containers.packages import fetch_packages
from mlperf_harness.formats.lock import Lock
from mlperf_harness.host.files import read_model
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.store import PACKAGES
from support import SMALL_ENVIRONMENT, environment, read_json

LOCAL = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")


@dataclass
class Cluster:
    folder: Path
    stack: ExitStack
    address: str = ""
    workers: dict[str, subprocess.Popen] = field(default_factory=dict)

    def dask(self, name, *arguments, **variables):
        log = self.stack.enter_context((self.folder / f"{name}.log").open("w"))
        variables["DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT"] = "3s"  # how long a dead worker is tried
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *map(str, arguments), *LOCAL],
            env=environment(**variables),
            stdout=log,
            stderr=log,
            cwd=self.folder,
        )
        self.stack.callback(process.wait)
        self.stack.callback(process.kill)
        return process

    def add_workers(self, *names, **variables):
        for name in names:
            home = self.folder / name
            own = {"XDG_CACHE_HOME": home / "cache", "XDG_CONFIG_HOME": home / "config"}
            own["MLPERF_MIRROR"] = self.folder / "mirror"
            options = ["--no-nanny", "--nthreads", 2, "--local-directory", home]
            self.workers[name] = self.dask(name, "worker", self.address, *options, **own | variables)
        for name in names:
            until(lambda name=name: "Registered to" in (self.folder / f"{name}.log").read_text(), name)

    def cache(self, name):
        return self.folder / name / "cache/mlperf-edu"


@contextmanager
def started(folder):
    with ExitStack() as stack:
        cluster, file = Cluster(folder, stack), folder / "scheduler.json"
        cluster.dask("scheduler", "scheduler", "--port", 0, "--scheduler-file", file)
        until(lambda: file.exists() and file.read_text().endswith("}"), "the scheduler")
        cluster.address = read_json(file)["address"]
        yield cluster


def link_or_copy(source, target):
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


@pytest.fixture(scope="session")
def two_workers(tmp_path_factory, need, _private_home):
    """Their caches start with the environment's packages, so that they build images but download nothing."""
    need(find_spec("distributed"), "the cluster extra")
    packages = read_model(Lock, SMALL_ENVIRONMENT / "lockfiles/environment.linux-64.json").packages
    fetch_packages(packages, None)
    with started(tmp_path_factory.mktemp("cluster")) as cluster:
        for name in "ab":
            store = cluster.cache(name) / PACKAGES.folder.relative_to(cache_dir())
            store.mkdir(parents=True)
            for file in (file for package in packages for file in PACKAGES.folder.glob(f"{package.sha256}*")):
                link_or_copy(file, store / file.name)
        cluster.add_workers("a", "b")
        yield cluster


@pytest.fixture
def cluster(two_workers):
    """With a fresh worker in place of any that an earlier test killed."""
    two_workers.add_workers(
        *(name for name, worker in two_workers.workers.items() if worker.poll() is not None)
    )
    return two_workers


@pytest.fixture
def bare_scheduler(tmp_path, need):
    need(find_spec("distributed"), "the cluster extra")
    with started(tmp_path) as cluster:
        yield cluster
