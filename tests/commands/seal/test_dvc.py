"""A dvc.yaml becomes stages. Most cases only draft them, and one pipeline really runs."""

import json
import shlex
import subprocess
import textwrap

import pytest
import yaml

import mlperf_harness as api
from mlperf_harness.formats.errors import InputError
from support import mlperf, small_registry


def project(folder, pipeline, **files):
    small_registry(folder, "")
    for name in ("workloads.yaml", "main.py"):
        (folder / name).unlink()
    for name, text in {"dvc.yaml": pipeline, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(text))
    return folder


def drafted(folder, *words):
    files = api.seal(words, folder=folder, dry_run=True).files
    return yaml.safe_load(files["workloads.yaml"])["workloads"]["pipeline"]["stages"]


def test_values_are_filled_in_as_dvc_does(tmp_path):
    pipeline = r"""
        vars: [{fit: {sizes: [1, 2]}}, "more.json:tag"]
        stages:
          fit: {cmd: "uv run python3.11 fit.py ${fit} ${tag} ${fit.sizes[1]}", outs: ["${tag}/": {cache: false}]}
          two:
            wdir: sub
            cmd: ["cd deep; echo \\${HOME}", "cp ../${tag} ${own}"]
            deps: ["../${tag}/model"]
            plots: [copy]
    """
    files = {
        "params.yaml": "fit: {lr: 1e-3, fast: true, slow: false, name: a b, net: {depth: 2}}",
        "more.json": '{"tag": "v1", "fit": 0}',
        "sub/params.yaml": "own: copy",
    }
    fit, two = drafted(project(tmp_path, pipeline, **files)).values()
    assert fit["command"] == "python fit.py --lr 0.001 --fast --name 'a b' --net.depth 2 --sizes 1 2 v1 2"
    assert shlex.split(two["command"])[2] == "cd sub && bash -c 'cd deep; echo ${HOME}' && cp ../v1 copy"
    assert (fit["outputs"], two["needs"], two["outputs"]) == (["v1"], ["fit"], ["sub/copy"])


def test_plain_lists_stay_a_foreach_and_others_become_single_stages(tmp_path):
    pipeline = """
        stages:
          fit: {matrix: {net: [a, b], seed: [1, 2]}, cmd: "fit ${item.net} ${item.seed}", outs: ["m/${key}"]}
          test: {matrix: {net: [a, b]}, cmd: test, deps: ["m/${item.net}-1"], outs: ["t/${item.net}"]}
          words: {foreach: [x y, z], do: {cmd: "echo ${item}"}}
          chain:
            foreach: {first: {from: t}, second: {from: first}}
            do: {cmd: "cp ${item.from} ${key}", deps: ["${item.from}"], outs: ["${key}"]}
    """
    stages = drafted(project(tmp_path, pipeline))
    assert list(stages) == ["fit", "test", "words-x-y", "words-z", "chain-first", "chain-second"]
    assert stages["fit"]["foreach"] == {"net": ["a", "b"], "seed": ["1", "2"]}
    assert (stages["fit"]["command"], stages["fit"]["outputs"]) == ("fit {net} {seed}", ["m/{net}-{seed}"])
    assert (stages["test"]["needs"], stages["test"]["same"]) == (["fit"], ["net"])
    assert [stages[name]["needs"] for name in ("chain-first", "chain-second")] == [["test"], ["chain-first"]]
    only = drafted(tmp_path, "dvc", "repro", "-f", "dvc.yaml:test@b")
    assert {name: stage["foreach"]["net"] for name, stage in only.items()} == {"fit": ["b"], "test": ["b"]}


def test_a_frozen_stages_output_is_data_and_an_old_output_never_is(tmp_path):
    pipeline = """
        stages:
          get: {cmd: download, frozen: true, deps: [gone], outs: [data/raw.csv]}
          cut: {cmd: cut, deps: [data/raw.csv, data/more.csv], outs: [data/cut.csv]}
          fit: {cmd: fit, deps: [data]}
    """
    files = {f"data/{name}.csv": "1" for name in ("raw", "more", "cut")} | {".gitignore": "*.csv"}
    subprocess.run(["git", "init", "-q", project(tmp_path, pipeline, **files)], check=True)
    assert list(drafted(tmp_path)) == ["cut", "fit"]
    data = yaml.safe_load(api.seal(folder=tmp_path, dry_run=True).files["datasets.yaml"])["datasets"]
    assert sorted(entry["at"] for entry in data.values()) == ["data/more.csv", "data/raw.csv"]


@pytest.mark.parametrize(
    ("stages", "problem"),
    [
        ("{}", "it has no `stages`"),
        ("{a: {cmd: 'x ${rate}'}}", "dvc.yaml:1: stages.a: it uses .*no value named 'rate'"),
        ("{a: {cmd: x, out: [y]}}", "did you mean 'outs'"),
        ("{a: {cmd: x, deps: ['s3://bucket/y']}}", "lies outside the project"),
        ("{a: {cmd: x, outs: [../y]}}", "lies outside the project"),
        ("{a: {cmd: x, deps: [data.xml]}}", "depends on data.xml, which does not exist"),
        ("{a: {cmd: x, outs: [y]}, b: {cmd: x, outs: [y/z]}}", "a and b both write y/z"),
        (
            "{a: {cmd: x, deps: [z], outs: [y]}, b: {cmd: x, deps: [y], outs: [z]}}",
            "cycle: a needs b needs a",
        ),
        ("{a: {cmd: 'x --out {seed}.txt'}}", "would replace"),
        (f"{{a: {{cmd: x, matrix: {{b: &n {list(range(999))}, c: *n}}}}}}", "998,001 instances"),
    ],
    ids=lambda value: value[:30],
)
def test_what_cannot_be_mapped_is_named_and_nothing_is_written(tmp_path, stages, problem):
    with pytest.raises(InputError, match=problem):
        api.seal(folder=project(tmp_path / "project", f"stages: {stages}"))
    assert not (tmp_path / "project/workloads.yaml").exists()


@pytest.mark.slow
def test_a_pipeline_is_sealed_and_a_changed_script_reruns_only_its_stage(tmp_path):
    pipeline = """
        stages:
          cut: {cmd: python cut.py, deps: [rows.txt], outs: [cut.txt]}
          fit:
            foreach: ${rates}
            do: {cmd: "python fit.py ${item}", deps: [cut.txt], metrics: ["fits/${item}.json"]}
          sum: {cmd: python sum.py, deps: [fits]}
        metrics: [live/metrics.json]
    """
    files = {
        "params.yaml": "rates: [1, 2]",
        "rows.txt": "3",
        ".gitignore": "/rows.txt",
        "cut.txt": "999",
        "helper.py": "SCALE = 10",
        "cut.py": "open('cut.txt', 'w').write(open('rows.txt').read() + '0')",
        "fit.py": """
            import helper, json, sys
            loss = int(open("cut.txt").read()) * int(sys.argv[1]) / helper.SCALE
            json.dump({"loss": loss}, open(f"fits/{sys.argv[1]}.json", "w"))
        """,
        "sum.py": """
            import json, os
            os.makedirs("live", exist_ok=True)
            json.dump({"score": len(os.listdir("fits")) + int(open("cut.txt").read())}, open("live/metrics.json", "w"))
        """,
    }
    folder = project(tmp_path / "project", pipeline, **files)
    subprocess.run(["git", "init", "-q", folder], check=True)
    sealed = mlperf("seal", "--with-data", "--format=json", cwd=folder).ok().json
    assert sealed["verdict"] == "identical"
    assert {metric["name"]: metric["value"] for metric in sealed["metrics"]} == {
        "loss/item=1": 3,
        "loss/item=2": 6,
        "score": 32,
    }
    assert "sum also needs cut" in json.dumps(sealed["guesses"])
    (folder / "sum.py").write_text((folder / "sum.py").read_text() + "# a comment\n")
    [run] = mlperf("run", "--format=json", cwd=folder).ok().json["runs"]
    assert [stage["name"] for stage in run["stages"] if not stage["reused"]] == ["sum"]
    (folder / "params.yaml").write_text("rates: [1, 5]")
    assert drafted(folder)["fit"]["foreach"] == {"item": ["1", "5"]}


@pytest.mark.parametrize("label", ["'cat'", "repr(time.time())"])
def test_a_stages_file_is_compared_in_all_but_its_timings(tmp_path, label):
    pipeline = """
        stages:
          fit: {cmd: python fit.py, metrics: [scores.json]}
          tell: {cmd: python tell.py, deps: [scores.json], outs: [report.json]}
    """
    files = {
        "fit.py": """
            import json, time
            json.dump({"accuracy": 0.5, "fit_seconds": time.time() % 1}, open("scores.json", "w"))
        """,
        "tell.py": f"""
            import json, time
            json.dump({{"best": {label}, "seconds": time.time() % 1}}, open("report.json", "w"))
        """,
    }
    folder = project(tmp_path / "project", pipeline, **files)
    sealed = mlperf("seal", "--no-diagnose", "--format=json", cwd=folder).json
    assert {output["reason"] for output in sealed["outputs"]} == {"compared without its timings"}
    if label != "'cat'":
        assert sealed["problems"][0].startswith("report.json did not repeat. Key best")
        return
    assert sealed["verdict"] == "identical"
    [part] = mlperf("reproduce", sealed["path"], "--from=tell", "--format=json", cwd=tmp_path).json["results"]
    assert part["verdict"] == "partial"
    assert [(output["name"], output["equal"]) for output in part["outputs"]] == [
        ("_untimed/report.json", True)
    ]
