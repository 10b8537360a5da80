import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlperf_harness.formats.datasets import Dossier, FolderSummary
from mlperf_harness.trust.stored_models import is_checkpoint, is_source, stored_models
from trust.values import CHECKPOINT, RECIPE, code, dataset

HUB = {"repository": "owner/encoder", "commit": "0" * 40, "revision": "main"}


@pytest.mark.parametrize(
    "name",
    [
        "model.pt",
        "out/BEST.PTH",
        "last.pth.tar",
        "forest.joblib",
        "model.pt.bak",
        "model.pth.1",
        "out/best.npz",
        "best_model",
        "data/model.pkl",
        "data/ckpt/a.h5",
        "data/net.pt",
        "xgb_model.json",
        "snapshot_iter_100",
        "configs/forest.pkl",
        "model.ckpt-100.data-00000-of-00001",
        "pytorch_model.bin",
        "Weights/layer.npz",
        "Models/final.npz",
        "checkpoint.json",
        "checkpoints/state.json",
        "out/Checkpoint-500/deep/state",
        "saved_models/forest",
        "license_plate_detector.pt",
        "notice_classifier_weights.npz",
    ],
)
def test_stored_weights_are_known_by_their_type_or_their_folder(name):
    assert is_checkpoint(name)


@pytest.mark.parametrize(
    "name",
    [
        "data/train.npy",
        "model.json",
        "data/hard.pkl",
        "weights.csv",
        "eeg/epoch_10.npz",
        "data/ballast.npz",
        "configs/xgb_model.json",
        "data/remodelled.npy",
        "models/names.csv",
        "tokenizer.model",
        "configs/checkpoint/default.json",
        "checkpoints/adapter_config.json",
        "checkpointing/notes.txt",
        "checkpoints/LICENSE.MIT",
        "docker/Dockerfile.onnx",
    ],
)
def test_data_settings_and_documents_are_not(name):
    assert not is_checkpoint(name)


@pytest.mark.parametrize("name", ["docs/README", "src/Makefile", "requirements-dev.txt"])
def test_a_source_file_may_be_known_by_its_name_alone(name):
    assert is_source(name)


@given(
    st.lists(st.sampled_from(["checkpoints", "weights", "model.pt", "src"]), max_size=3),
    st.sampled_from(
        ["model.py", "checkpoint.PY", "weights.R", "model.pt.sh", "Makefile", "README", ".gitkeep"]
    ),
)
def test_a_source_file_is_never_a_checkpoint_wherever_it_lies(folders, file):
    name = "/".join([*folders, file])
    assert is_source(name)
    assert not is_checkpoint(name)


@pytest.mark.parametrize(
    ("changes", "models"),
    [
        ({}, []),
        ({"code": code({"train.py": "", "old.pt": ""})}, ["old.pt (sealed as code)"]),
        ({"inputs": [dataset(files=["a.csv", "b.pt"])]}, ["digits/b.pt (dataset digits)"]),
        ({"inputs": [dataset(files=["state"], at="ckpt")]}, ["ckpt/state (dataset digits)"]),
        ({"inputs": [dataset(files=["a"], at="start.pt", single_file=True)]}, ["start.pt (dataset digits)"]),
        ({"inputs": [dataset(files=["a.pt"], at="start", single_file=True)]}, ["start (dataset digits)"]),
        ({"inputs": [dataset(dossier=Dossier(kind="model"))]}, ["digits"]),
        ({"inputs": [dataset(files=["model.pt"], hub=HUB)]}, ["owner/encoder"]),
        ({"checkpoint": CHECKPOINT}, ["model.safetensors (from source)"]),
    ],
)
def test_each_model_that_a_run_was_given_is_named_with_its_origin(changes, models):
    assert stored_models(RECIPE.replace(**changes)) == models


def test_the_models_in_an_unlisted_folder_are_named():
    photos = dataset("photos", files=["photos.tar"])
    tar = photos.files[0].replace(folder=FolderSummary(files=5000, models=("best.pt",)))
    recipe = RECIPE.replace(inputs=[photos.replace(files=(tar,))])
    assert stored_models(recipe) == ["photos/best.pt (dataset photos)"]


def test_no_stored_model_hides_another():
    inputs = [dataset("encoder", hub=HUB), dataset(files=["b.pt"])]
    assert (
        len(stored_models(RECIPE.replace(code=code({"a.pt": ""}), inputs=inputs, checkpoint=CHECKPOINT))) == 4
    )


def test_a_dataset_of_many_pickles_is_named_once():
    def named(count):
        return stored_models(RECIPE.replace(inputs=[dataset(files=[f"{n}.pkl" for n in range(count)])]))

    assert (len(named(3)), named(4)) == (3, ["digits/0.pkl and others like it (dataset digits)"])
