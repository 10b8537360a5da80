"""`mlperf unpack` gives back a project that plans the package's own recipe."""

import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mlperf_harness as api
from mlperf_harness.commands.review.declarations import template
from mlperf_harness.formats.stages import fill
from mlperf_harness.registry.load import load_registry
from mlperf_harness.registry.plans import plan_workload
from support import (
    ROOT,
    copy_run,
    edit_json,
    mlperf,
    open_run,
    read_json,
    run_folder,
    sign_afresh,
    small_registry,
)


def planned(folder):
    return plan_workload(load_registry(folder), "probe", "min").recipe


def test_the_project_runs_to_the_same_recipe_and_can_be_edited(tmp_path, tool):
    author = small_registry(
        tmp_path / "author",
        """
        import os, subprocess, urllib.request
        texts = [open(name).read() for name in (".flags", "data/rows.csv", "build/table.txt")]
        texts += [urllib.request.urlopen("https://data.invalid/w").read().decode(), os.environ["RATE"]]
        texts += [subprocess.getoutput("git rev-parse HEAD; git status --porcelain"), os.environ["MLPERF_SEED"]]
        open("made/all.txt", "w").write("|".join(texts))
        """,
        env={"RATE": "1e-3"},
        title="1e3",
        datasets=["rows"],
        deterministic=["made/all.txt"],
    )
    files = {".flags": "-O2", "data/rows.csv": "1,2", "build/table.txt": "t", ".gitignore": "build\n"}
    files |= {"datasets.yaml": "datasets: {rows: {path: data, license: CC0, redistributable: true}}"}
    for name, text in (files | {"../mirror/data.invalid/w": "fetched"}).items():
        (author / name).parent.mkdir(parents=True, exist_ok=True)
        (author / name).write_text(text)
    (author / "made").mkdir()
    (author / "main.py").chmod(0o755)
    api.lock(registry=author)
    for words in ("init -q", "add -f .", "-c user.name=a -c user.email=a@example.org commit -qm first"):
        subprocess.run([tool("git"), *words.split()], cwd=author, check=True)
    options = ["--mirror", tmp_path / "mirror", "--output-dir", tmp_path / "results"]
    original = run_folder("--registry", author, "--allow-downloads", "--seed", 5, *options)
    package, copy = api.package(original, tmp_path / "paper.zip").path, tmp_path / "my cöpy"

    [workload] = mlperf("unpack", package, copy, "--format", "json").ok().json["workloads"]
    assert workload["differences"] == []
    again = run_folder("--registry", copy, *options)
    assert read_json(again / "recipe/recipe.json") == read_json(original / "recipe/recipe.json")
    assert (again / "outputs/made/all.txt").read_text() == (original / "outputs/made/all.txt").read_text()

    (copy / "main.py").write_text("print('mine')")
    assert planned(copy).checkout == open_run(original).recipe.checkout.replace(clean=False)
    with pytest.raises(api.InputError, match="not an empty folder"):
        api.unpack(package, copy)
    assert (copy / "main.py").read_text() == "print('mine')"


@pytest.mark.slow
def test_stages_and_claims_come_back(tmp_path):
    metric = {"scorer": "json", "file": "runs/{size}-{seed}/m1.json", "key": "acc"}
    stages = {
        "train": {
            "foreach": {"size": ["1", "1e3"], "seed": [1]},
            "command": "python main.py runs/{size}-{seed}",
        }
        | {"outputs": ["runs/{size}-{seed}"], "code": ["main.py"], "metrics": {"acc": metric}},
        "sum": {"needs": ["train"], "command": "bash -c 'ls runs > sum.txt'", "outputs": ["sum.txt"]},
    }
    script = "import os, sys; os.makedirs(sys.argv[1]); open(sys.argv[1] + '/m1.json', 'w').write('{\"acc\": 0.5}')"
    claims = {"main": {"metric": "acc", "of": {"size": "1e3"}, "is": "0.50"}}
    author = small_registry(tmp_path / "author", script, command=None, stages=stages, claims=claims)
    [original] = api.run(registry=author, output_dir=tmp_path / "results").runs
    api.unpack(original.path, tmp_path / "copy")
    assert planned(tmp_path / "copy") == planned(author)


def test_a_run_of_the_suite_comes_with_the_workload_that_trained_its_weights(min_run, tmp_path):
    project = api.unpack(min_run("nanogpt-prefill"), tmp_path / "copy")
    found = {workload.name: workload.differences for workload in project.workloads}
    assert found == {"nanogpt-prefill": (), "nanogpt-train": ()}


def test_a_released_package_differs_only_in_its_version(tmp_path):
    project = api.unpack(ROOT / "tests/fixtures/0.1.0/package.zip", tmp_path / "copy")
    assert {workload.differences for workload in project.workloads} == {("recipe version",)}


@pytest.mark.parametrize("names", [[".Git/config"], ["a/HEAD", "a/objects/x"]])
def test_nothing_is_written_that_git_would_obey(quick_run, tmp_path, names):
    forged = copy_run(quick_run, tmp_path)
    for name in names:
        (forged / "recipe/code" / name).parent.mkdir(parents=True, exist_ok=True)
        (forged / "recipe/code" / name).write_bytes((forged / "recipe/code/main.py").read_bytes())
        edit_json(
            forged / "recipe/recipe.json", lambda r, n=name: r["code"].update({n: r["code"]["main.py"]})
        )
    with pytest.raises(api.CheckError, match="version control"):
        api.unpack(sign_afresh(forged), tmp_path / "copy")
    assert not (tmp_path / "copy").exists()


@given(
    st.lists(st.sampled_from(["{a}", "{b}", "1", "x", "/"]), max_size=6).map("".join),
    st.lists(st.fixed_dictionaries(dict.fromkeys("ab", st.text("1x", min_size=1, max_size=2))), min_size=1),
)
def test_a_template_is_found_again_from_its_instances(written, instances):
    texts = [fill(written, values) for values in instances]
    assert [fill(template(texts, instances), values) for values in instances] == texts
