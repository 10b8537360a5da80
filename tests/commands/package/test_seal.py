"""`package`: what goes in, and who else accepts it."""

import base64
import json
import shutil
import subprocess
import zipfile

import bagit
import pytest

from mlperf_harness.results.find import open_results
from support import ROOT, copy_run, mlperf, open_run, read_json, run_folder, small_registry


def unpack(package, folder):
    shutil.unpack_archive(package, folder, "zip")
    return folder


def test_the_bagit_library_and_sha256sum_accept_it(tool, quick_package, tmp_path):
    bag = unpack(quick_package, tmp_path)
    bagit.Bag(str(bag)).validate()
    assert bagit.Bag(str(bag)).version_info == (1, 0)
    for manifest in ("manifest-sha256.txt", "tagmanifest-sha256.txt"):
        subprocess.run([tool("sha256sum"), "--strict", "--quiet", "-c", manifest], cwd=bag, check=True)
    mlperf("verify", bag).ok()
    (bag / "stray").write_text("outside data/, where BagIt does not look")
    assert mlperf("verify", bag).code == 1


def test_sealing_the_same_run_again_elsewhere_gives_the_same_bytes(quick_run, quick_package, tmp_path):
    renamed = copy_run(quick_run, tmp_path).rename(tmp_path / "renamed")
    sealed = mlperf(
        "package", renamed, "--format", "json", cwd=tmp_path, umask=0o077, env={"TZ": "Asia/Tokyo"}
    ).ok()
    assert (tmp_path / sealed.json["path"]).read_bytes() == quick_package.read_bytes()


def test_a_changed_run_is_not_sealed_and_nothing_is_overwritten(quick_run, tmp_path):
    folder = copy_run(quick_run, tmp_path)
    (tmp_path / "thesis.zip").write_text("precious")
    assert mlperf("package", folder, "-o", tmp_path / "thesis.zip").code == 2
    assert (tmp_path / "thesis.zip").read_text() == "precious"
    assert mlperf("package", folder, "-o", folder / "inside.zip").code == 2
    (folder / "outputs/weights.bin").write_text("other")
    answer = mlperf("package", folder, "-o", tmp_path / "new.zip")
    assert (answer.code, "Changed: outputs/weights.bin" in answer.err) == (1, True)
    assert not (tmp_path / "new.zip").exists()


def test_with_data_adds_only_what_may_be_passed_on(mirror, tmp_path):
    registry = small_registry(
        tmp_path / "registry", "", datasets=["mnist", "movielens-100k", "tinyshakespeare"]
    )
    text = (ROOT / "registry/datasets.yaml").read_text()
    (registry / "datasets.yaml").write_text(
        "".join(line for line in text.splitlines(True) if " prepare:" not in line)
    )
    folder = run_folder("--registry", registry, "--mirror", mirror, "--output-dir", tmp_path / "results")
    sealed = mlperf("package", folder, "--with-data", "-o", tmp_path / "p.zip", "--format", "json").ok().json
    assert sealed["data"] == ["mnist"]
    assert [item["name"] for item in sealed["left_out"]] == ["movielens-100k", "tinyshakespeare"]
    with zipfile.ZipFile(tmp_path / "p.zip") as archive:
        carried = {
            name.removeprefix("data/inputs/")
            for name in archive.namelist()
            if name.startswith("data/inputs/")
        }
        attribution = archive.read("ATTRIBUTION.md").decode()
    assert carried == {file["sha256"] for file in read_json(folder / "report.json")["datasets"][0]["files"]}
    assert "cc-by-sa-3.0" in attribution
    assert "restricted-needs-approval" in attribution


def test_an_anonymous_package_holds_no_key_or_id_of_its_author(min_run, tmp_path):
    run = open_run(min_run("pruning"))
    links = [run.sealed.signed.fingerprint, (run.folder / "signer.pem").read_text().splitlines()[1]]
    links += [
        found
        for r in (run, run.upstream)
        for found in (r.sealed.signed.digest[7:], r.report.machine.hosts[0].id)
    ]
    signers = set()
    for name in ("first", "second"):
        options = ("--anonymous", "-o", tmp_path / f"{name}.zip", "--format", "json")
        signers.add(signer := mlperf("package", run.folder, *options).ok().json["signer"])
    bag = unpack(tmp_path / "second.zip", tmp_path / "bag")
    content = b"".join(path.read_bytes() for path in bag.rglob("*") if path.is_file())
    content += b"".join(base64.b64decode(read_json(path)["payload"]) for path in bag.rglob("provenance.json"))
    assert len(signers) == 2
    assert [link for link in links if link.encode() in content] == []
    mlperf("grade", tmp_path / "second.zip", "--signer", signer, "--output-dir", tmp_path / "grades").ok()


@pytest.fixture
def storage_results(tmp_path):
    run = tmp_path / "closed/Acme/results/box/training/unet3d/run/20250101_000000"
    (run / "dlio_config").mkdir(parents=True)
    summary = {
        "num_hosts": 2,
        "num_accelerators": 4,
        "host_memory_GB": [200, 0],
        "num_files_train": 14000,
        "metric": {},
    }
    (run / "summary.json").write_text(json.dumps(summary))
    (run / "dlio_config/config.yaml").write_text("workload:\n  model: {name: unet3d}\n")
    return tmp_path / "closed"


def test_storage_results_are_sealed_with_their_findings_and_cannot_be_rerun(storage_results, tmp_path):
    package = tmp_path / "storage.zip"
    mlperf("package", storage_results, "--edition", "2.0", "-o", package).ok()
    mlperf("verify", package).ok()
    checked = mlperf("storage", "check", storage_results, "--edition", "2.0", "--format", "json").json
    assert json.loads(zipfile.ZipFile(package).read("data/findings.json"))["findings"] == checked["findings"]
    answer = mlperf("reproduce", package, "--format", "json", cwd=tmp_path)
    assert (answer.code, answer.json["results"][0]["verdict"]) == (1, "not-comparable")


def test_an_anonymous_package_is_refused_if_the_code_names_its_author(tmp_path):
    registry = small_registry(tmp_path / "registry", f"# data was in {tmp_path}/home/data")
    (registry / "export.yml").write_text(f"dependencies: [python]\nprefix: {tmp_path}/conda\n")
    folder = run_folder("--registry", registry, "--output-dir", tmp_path / "results")
    assert not (folder / "recipe/code/export.yml").exists()
    arguments, home = (
        ("package", folder, "--anonymous", "-o", tmp_path / "p.zip"),
        {"HOME": tmp_path / "home"},
    )
    refused = mlperf(*arguments, env=home)
    assert (refused.code, "recipe/code/main.py holds" in refused.err) == (1, True)
    assert not (tmp_path / "p.zip").exists()
    mlperf(*arguments, "--accept-names", env=home).ok()


def test_chosen_points_of_a_sweep_are_sealed(quick_registry, tmp_path):
    mlperf("run", "--registry", quick_registry, "--sweep", "threads=1,2", cwd=tmp_path).ok()
    mlperf("package", "results", "--point", "threads=1", "-o", "p.zip", cwd=tmp_path).ok()
    with open_results(tmp_path / "p.zip") as (package,):
        assert [run.recipe.threads for run in package.runs] == [1]
