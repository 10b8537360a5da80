"""Which files and folders of an author's folder a run gets."""

import subprocess

import pytest

from mlperf_harness.registry.code import select_code
from mlperf_harness.trust.stored_models import is_checkpoint
from support import read_json, run_folder, small_registry

MODELS = """
    best.PT model.pth.tar a/b.safetensors clf.joblib state.pkl.gz model.ckpt-100.index saved_model.pb
    variables.data-00000-of-00001 pytorch_model.bin weights.npz models/forest.rds xgb.model ckpt/weights.txt
    out/checkpoint-500/trainer_state.json my_checkpoints/7/state checkpoint checkpoint_3 pretrained/a.txt
"""
NOT_MODELS = """
    checkpoint.py checkpoints/load.R checkpoints/README checkpoints/.gitkeep weights/download.sh ckpt/io.cpp
    configs/checkpoint/default.json checkpoints/hparams.yaml pretrained/config.json models/resnet.json
    model.txt data/train.npy data/modelnet.zip tokenizer.model checkpointing/notes.txt params.yaml
    figure.png
"""


def add(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).mkdir() if name.endswith("/") else (folder / name).write_text("x")


@pytest.fixture
def git(tool, tmp_path, monkeypatch):
    """Runs git for a user whose global ignore list names notes.txt."""
    (tmp_path / "ignore").write_text("notes.txt\n")
    (tmp_path / "gitconfig").write_text(f"[core]\nexcludesFile = {tmp_path / 'ignore'}\n")
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    return lambda folder, *words: subprocess.run([tool("git"), "-C", folder, *words], check=True)


@pytest.mark.parametrize("name", MODELS.split())
def test_stored_models_are_recognised(name):
    assert is_checkpoint(name)


@pytest.mark.parametrize("name", NOT_MODELS.split())
def test_sources_settings_documents_and_data_are_not(name):
    assert not is_checkpoint(name)


def test_the_working_copy_has_the_authors_folders_and_tracked_files(tmp_path, git):
    script = """
        import json, os
        open("logs/train/loss.txt", "w")
        json.dump([os.path.join(top, n)[2:] for top, a, b in os.walk(".") for n in a + b], open("seen.json", "w"))
    """
    folder = small_registry(tmp_path / "paper", script, deterministic=["figures"])
    (folder / ".gitignore").write_text("logs/\n*.csv\nsplits/\npeople/*\n")
    add(folder, "people/john-doe/scan.txt")
    add(folder, "empty/inner/", "figures/old.png", "checkpoints/checkpoint-5/model.pt", "logs/train/old.txt")
    add(folder, "logs/jane-doe/", "table.csv", "other.csv", "splits/test.txt", "splits/mine.txt", "results/")
    (folder / "shared").symlink_to("splits")
    git(folder, "init", "-q")
    git(folder, "add", "-f", "table.csv", "splits/test.txt")
    (folder / "main.py").write_text((folder / "main.py").read_text() + "open('figures/new.png', 'w')")
    first, second = (folder / run_folder("--registry", ".", cwd=folder) for _ in range(2))
    expected = """.gitignore environment.yml main.py empty empty/inner figures checkpoints logs logs/train
        logs/train/loss.txt table.csv splits splits/test.txt shared shared/test.txt results people"""
    assert set(read_json(first / "outputs/seen.json")) == set(expected.split())
    assert read_json(first / "recipe/recipe.json") == read_json(second / "recipe/recipe.json")


@pytest.mark.parametrize("has_repository", [True, False])
def test_hidden_files_trackers_and_globally_ignored_files_are_left_out(tmp_path, git, has_repository):
    folder = tmp_path / "repository/paper"
    kept = {"main.py", ".gitignore", "configs/wandb/default.yaml"}
    add(folder, *kept, ".flags", ".hidden/a", ".huggingface/token", ".docker/config.json", "secrets.json")
    add(
        folder, "notes.txt", "wandb/run-1/files/config.yaml", "mlruns/0/meta.yaml", "tb/events.out.tfevents.1"
    )
    if has_repository:
        git(folder.parent, "init", "-q")
        git(folder, "add", ".flags", "wandb", "secrets.json")
    assert select_code([folder], ()).sources.keys() == kept | ({".flags"} if has_repository else set())


def test_a_repository_inside_the_folder_has_its_own_tracked_files(tmp_path, git):
    add(tmp_path, "paper/vendor/.settings", "paper/vendor/.private")
    git(tmp_path / "paper/vendor", "init", "-q")
    git(tmp_path / "paper/vendor", "add", ".settings")
    assert list(select_code([tmp_path / "paper"], ()).sources) == ["vendor/.settings"]
