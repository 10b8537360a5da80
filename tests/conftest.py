"""Tests use real engines. They share one cache, so that images are built once, and never use your keys."""

import functools
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from mlperf_harness.engine.select import open_engine
from mlperf_harness.errors import MachineError
from support import ROOT, TEST_REGISTRY, run_folder

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=100)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", os.environ.get("MLPERF_TEST_CACHE", str(ROOT / ".cache")))
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        patch.setenv("MLPERF_ENGINE", "docker" if engine_problem("sandbox") else "sandbox")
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
    """Skip for want of something, except under .ci/run, which provides everything."""

    def need(present, what):
        if not present:
            (pytest.fail if os.environ.get("MLPERF_TEST_COMPLETE") else pytest.skip)(f"needs {what}")
        return present

    return need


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
def mirror(need):
    return Path(need(os.environ.get("MLPERF_TEST_MIRROR"), "the real datasets, in MLPERF_TEST_MIRROR"))


@pytest.fixture(scope="session")
def min_run(tmp_path_factory, _private_home):
    """A real run of a workload at `min`, made once and shared. Copy it before changing it."""
    results = tmp_path_factory.mktemp("results")
    return functools.cache(
        lambda name: run_folder("-w", name, "--registry", TEST_REGISTRY, "--output-dir", results)
    )
