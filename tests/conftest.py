"""Tests use real engines. They share one cache, so that images are built once, and never use your keys."""

import functools
import os
import shutil
import signal
from pathlib import Path

import pytest
from filelock import FileLock
from hypothesis import settings

from mlperf_harness.containers.engine import open_engine
from mlperf_harness.formats.errors import MachineError
from mlperf_harness.registry.load import load_registry
from support import ROOT, mlperf, run_folder, small_registry

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")
# A background job ignores Ctrl-C, and so would the commands to which tests send it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One for all the processes that run tests side by side."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


@pytest.fixture(scope="session", autouse=True)
def _private_home(shared_folder):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", os.environ.get("MLPERF_TEST_CACHE", str(ROOT / ".cache")))
        patch.setenv("XDG_CONFIG_HOME", str(shared_folder / "config"))
        working = (name for name in ("sandbox", "docker", "apptainer") if not engine_problem(name))
        patch.setenv("MLPERF_ENGINE", next(working, "auto"))
        for name in ("MLPERF_KEY", "MLPERF_MIRROR", "GITHUB_STEP_SUMMARY"):
            patch.delenv(name, raising=False)
        yield


@functools.cache
def engine_problem(name):
    try:
        open_engine(name)
    except MachineError as error:
        return str(error)
    return None


@pytest.fixture(scope="session")
def need():
    """Skip for want of a tool or an engine, except under .ci/run, which provides them all."""

    def need(present, what):
        if not present:
            (pytest.fail if os.environ.get("MLPERF_TEST_COMPLETE") else pytest.skip)(f"needs {what}")
        return present

    return need


@pytest.fixture(scope="session")
def need_root():
    """Skip as an ordinary user, even under .ci/run, which also runs the tests as root."""

    def need_root(why):
        if os.getuid() != 0:
            pytest.skip(f"needs root, {why}")

    return need_root


@pytest.fixture(scope="session")
def need_engine(need):
    return lambda name: need(not engine_problem(name), f"{name}: {engine_problem(name)}") and name


@pytest.fixture(scope="session", params=["docker", "sandbox"])
def engine(request, need_engine):
    return need_engine(request.param)


@pytest.fixture(scope="session")
def tool(need):
    return lambda name: need(shutil.which(name), f"{name} on PATH")


@pytest.fixture(scope="session")
def mirror():
    return Path(
        os.environ.get("MLPERF_TEST_MIRROR") or pytest.skip("needs the real datasets, in MLPERF_TEST_MIRROR")
    )


@pytest.fixture(scope="session")
def min_run(shared_folder, _private_home):
    """A real run of a workload at `min`, made once and shared. Copy it before changing it."""
    results = shared_folder / "min-runs"

    def made(name):
        return min(results.glob(f"{name}-min-*"), default=None)

    def min_run(name):
        if not made(name):
            if source := load_registry().workload(name).shared_checkpoint:
                min_run(source.workload)
            with FileLock(shared_folder / f"{name}.lock"):
                return made(name) or run_folder("-w", name, "--output-dir", results)
        return made(name)

    return min_run


@pytest.fixture(scope="session")
def quick_registry(tmp_path_factory, _private_home):
    """A workload whose weights depend on its seed, and from step 20 on its threads."""
    folder = small_registry(
        tmp_path_factory.mktemp("quick") / "my cöde",
        """
        import json, os, random
        random.seed(os.environ["MLPERF_SEED"])
        weight = float(open("données.txt").read())
        for step in range(0, 50, 10):
            weight += random.random() + (step >= 20) * int(os.environ["MLPERF_THREADS"]) * 1e-6
            print(json.dumps({"mlperf": "weights", "step": step, "digest": weight.hex()}))
            print(json.dumps({"mlperf": "point", "series": "curve", "x": step, "y": weight}))
        open("weights.bin", "w").write(weight.hex())
        json.dump({"accuracy": weight / 10}, open("metrics.json", "w"))
        """,
        metrics={
            "accuracy": {"scorer": "json", "file": "metrics.json", "key": "accuracy", "tolerance": 0.001}
        },
        deterministic=["weights.bin"],
        series={"curve": {"title": "Curve", "x": "step", "y": "weight"}},
    )
    (folder / "données.txt").write_text("1.5")
    return folder


@pytest.fixture(scope="session")
def quick_run(quick_registry):
    """Shared. Copy it before changing it."""
    return run_folder("--registry", quick_registry, "--output-dir", quick_registry.parent / "results")


@pytest.fixture(scope="session")
def quick_package(quick_run):
    target = quick_run.parents[1] / "quick.zip"
    mlperf("package", quick_run, "-o", target).ok()
    return target


@pytest.fixture
def fake_root(tmp_path):
    """Lay out files, by their paths below the root."""

    def lay_out(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text + "\n")
        return tmp_path

    return lay_out
