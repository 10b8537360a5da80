import shutil
from pathlib import Path

import pytest

from commands.reference.quick_suite import call
from commands.segments.training import make_training, run_training


@pytest.fixture(scope="session")
def long_run(tmp_path_factory, _private_home):
    """The folder of a run that was never stopped. Shared, so copy it before changing it."""
    folder = make_training(tmp_path_factory.mktemp("segments") / "training")
    return Path(run_training(folder).ok().json["runs"][0]["path"])


@pytest.fixture
def training(long_run, tmp_path):
    """The author's folder after that run."""
    return Path(shutil.copytree(long_run.parents[1], tmp_path / "training"))


@pytest.fixture
def replay(tmp_path, monkeypatch):
    """Reproduce a result with a reviewer's own key."""

    def replay(result, *options, reviewer="reviewer"):
        with monkeypatch.context() as patch:
            patch.setenv("XDG_CONFIG_HOME", str(tmp_path / reviewer))
            return call("reproduce", result, "--output-dir", tmp_path / "reviews", "--format=json", *options)

    return replay
