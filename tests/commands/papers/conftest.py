import shutil
from pathlib import Path

import pytest

from commands.papers.paper import make_paper, run_paper


@pytest.fixture(scope="session")
def first_run(tmp_path_factory, _private_home):
    """The folder of the paper's first run. Shared, so copy it before changing it."""
    folder = make_paper(tmp_path_factory.mktemp("papers") / "my päper")
    return Path(run_paper(folder, "--jobs", 2).ok().json["runs"][0]["path"])


@pytest.fixture
def paper(first_run, tmp_path):
    """The author's folder after that run."""
    return Path(shutil.copytree(first_run.parents[1], tmp_path / "paper"))
