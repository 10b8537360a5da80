"""What the submitter refuses from a worker. Each case changes one thing in a true reply."""

import hashlib
import json

import pytest

from commands.sweep.trainer import trainer
from mlperf_harness.execution.cluster.incoming import Inspector, parse_reply, take_files
from mlperf_harness.formats import limits
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.image import Image
from mlperf_harness.formats.report import Observation
from support import open_run, run_folder

OTHER = "sha256:" + "0" * 64


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("incoming")
    return open_run(run_folder("--registry", trainer(folder / "r"), "--output-dir", folder / "out"))


@pytest.fixture
def seen(run):
    fields = {name: getattr(run.report, name) for name in Observation.model_fields if "host" not in name}
    return Observation(host=run.report.machine.hosts[0], **fields)


def take(run, seen, work, names, content=b"abc", size=3):
    files = {name: {"sha256": hashlib.sha256(b"abc").hexdigest(), "bytes": size} for name in names}
    reply = parse_reply(json.dumps({"seen": seen.model_dump(mode="json"), "files": files}).encode())
    take_files(reply, run.recipe, lambda *part: content, work)


def test_a_true_reply_is_taken(run, seen, tmp_path):
    take(run, seen, tmp_path, ["run/outputs/é b/c"])
    Inspector().check(run.recipe, run.folder / "recipe", seen)
    assert (tmp_path / "run/outputs/é b/c").read_bytes() == b"abc"


@pytest.mark.parametrize(
    ("names", "complaint"),
    [
        (["run/outputs/../../x"], "relative path"),
        (["/x"], "relative path"),
        (["run/recipe/code/main.py"], "no output, log or label"),
        (["run/report.json"], "no output, log or label"),
        (["labels/unknown/x"], "no output, log or label"),
        (["run/outputs/a", "run/outputs/a/b"], "inside another file"),
        ([f"run/outputs/{i}" for i in range(limits.OUTPUT_FILES + 5)], "more than the limit"),
    ],
)
def test_files_out_of_place_are_refused(run, seen, tmp_path, names, complaint):
    with pytest.raises(CheckError, match=complaint):
        take(run, seen, tmp_path, names)


@pytest.mark.parametrize(
    ("content", "size", "complaint"),
    [(b"abd", 3, "SHA-256"), (b"abcd", 3, "size"), (b"abc", 2 * limits.OUTPUT_BYTES, "more than the limit")],
)
def test_a_file_that_is_not_as_stated_is_refused(run, seen, tmp_path, content, size, complaint):
    with pytest.raises(CheckError, match=complaint):
        take(run, seen, tmp_path, ["run/outputs/a"], content, size)


@pytest.mark.parametrize(
    ("index", "complaint"), [(0, "not the lock's"), (1, "another worker's"), (2, "recipe's code")]
)
def test_an_image_with_another_layer_is_refused(run, seen, index, complaint):
    inspector = Inspector()
    inspector.check(run.recipe, run.folder / "recipe", seen)
    layers = tuple(OTHER if place == index else layer for place, layer in enumerate(seen.image.layers))
    image = seen.image.replace(layers=layers, digest=Image(seen.image.platform, layers).digest)
    with pytest.raises(CheckError, match=complaint):
        inspector.check(run.recipe, run.folder / "recipe", seen.replace(image=image))


def test_another_digest_other_steps_or_a_missing_gpu_are_refused(run, seen):
    for recipe, account, complaint in [
        (run.recipe, seen.replace(image=seen.image.replace(digest=OTHER)), "its image is"),
        (run.recipe, seen.replace(steps=()), "steps"),
        (run.recipe.replace(device="cuda"), seen.replace(host=seen.host.replace(accelerators=())), "no GPU"),
    ]:
        with pytest.raises(CheckError, match=complaint):
            Inspector().check(recipe, run.folder / "recipe", account)
