"""Which of a package's own layers a reviewer takes without being asked, and what a run's locks hold."""

import shutil
from pathlib import Path

import pytest

from commands.papers.paper import edit, make_paper, run_paper
from mlperf_harness.commands.reproduction.guard import safe_plan
from mlperf_harness.commands.reproduction.limits import ReviewerLimits
from mlperf_harness.commands.reproduction.registries import Registries
from mlperf_harness.commands.reproduction.rerun import _notes
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.lock import Lock
from mlperf_harness.host.files import read_model
from mlperf_harness.registry.load import load_registry
from mlperf_harness.results.plan import stage_lock
from mlperf_harness.results.run import Run
from mlperf_harness.results.signed_folder import check_seal
from support import edit_json, sign_afresh

FOREIGN = "sha256:" + "1" * 64


@pytest.fixture(scope="module")
def made(tmp_path_factory, _private_home):
    paper = make_paper(tmp_path_factory.mktemp("layers") / "paper")
    edit(paper / "workloads.yaml", "seed: [0, 1]", "seed: [0]")
    edit(paper / "workloads.yaml", "0.830", "0.825")
    return paper, Path(run_paper(paper).ok().json["runs"][0]["path"])


@pytest.fixture
def folder(made, tmp_path):
    return Path(shutil.copytree(made[1], tmp_path / "run"))


def opened(folder):
    return Run("run", check_seal(sign_afresh(folder), "run")[0])


def is_trusted(made, folder):
    limits = ReviewerLimits(None, None, here=True, emulated=False)
    return safe_plan(opened(folder), Registries(load_registry(made[0])), limits).trusts_archives


def with_a_lock_of_its_own(folder):
    """Give the plot an environment that no registry knows."""
    lock = read_model(Lock, folder / "recipe/locks/linux-64.json")
    own = lock.replace(
        packages=(lock.packages[0].replace(name="jaxlib"),), layers={lock.layer_format: FOREIGN}
    )
    (folder / "recipe" / stage_lock(own.digest)).write_bytes(own.to_json())
    fields = {"locks": {"linux-64": own.digest}, "layer_format": own.layer_format}
    edit_json(folder / "recipe/recipe.json", lambda recipe: recipe["stages"]["plot"].update(fields))
    return folder


def test_a_registry_vouches_for_the_layer_of_its_own_lock(made, folder):
    assert is_trusted(made, folder)


def test_it_does_not_vouch_for_a_stages_other_lock(made, folder):
    assert not is_trusted(made, with_a_lock_of_its_own(folder))


def test_a_false_layer_cannot_hide_under_another_layer_format(made, folder):
    edit_json(folder / "recipe/locks/linux-64.json", lambda lock: lock["layers"].update({"1": FOREIGN}))
    edit_json(folder / "recipe/recipe.json", lambda recipe: recipe.update(layer_format=1))
    with pytest.raises(CheckError, match="names another layer"):
        is_trusted(made, folder)


def test_the_reviewer_is_told_if_any_stage_ran_in_the_authors_own_layer(made, folder):
    def notes():
        return " ".join(_notes(opened(folder), opened(folder), Registries(load_registry(made[0]))))

    assert "was rebuilt from the lock" in notes()
    taken = {"origin": "package", "layers": [FOREIGN]}
    edit_json(folder / "report.json", lambda report: report["steps"][-1]["stage"]["image"].update(taken))
    assert ("the author's own copy" in notes(), "was rebuilt" in notes()) == (True, False)


def test_a_stages_own_libraries_count_for_whether_equal_bits_are_promised(folder):
    assert {"python", "jaxlib"} <= opened(with_a_lock_of_its_own(folder)).inspected.packages
