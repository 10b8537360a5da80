from types import SimpleNamespace

import pytest

from commands.sweep.trainer import call, runs_in, trainer


@pytest.fixture(scope="session")
def swept(tmp_path_factory):
    """A real sweep of two widths, twice. Copy its folder before changing it."""
    folder = tmp_path_factory.mktemp("swept")
    command = ["run", "--profile", "pro", "--registry", trainer(folder / "registry"), "--format", "json"]
    answer = call(*command, "--output-dir", folder / "out").ok()
    return SimpleNamespace(
        command=command, out=folder / "out", json=answer.json, runs=runs_in(folder / "out")
    )
