"""Under portable numerics a step sees the same machine everywhere, so that careless code repeats."""

import json
import os
import shutil
import time
from pathlib import Path

import pytest

from mlperf_harness.execution.pins import xla_flags
from support import ROOT, mlperf, read_json, run_folder, small_registry

PROBES = Path(__file__).with_name("pinned")


def probe(folder, name, **entry):
    return small_registry(folder, (PROBES / f"{name}.py").read_text(), **entry)


def output(registry, name, *options, **keywords):
    run = run_folder(
        "--registry", registry, "--output-dir", registry.parent / "results", *options, **keywords
    )
    return read_json(run / "outputs" / name)


def on_one_core():
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


@pytest.fixture(scope="module")
def drawing(tmp_path_factory):
    return probe(tmp_path_factory.mktemp("entropy") / "code", "entropy")


@pytest.fixture(scope="module")
def drawn(drawing):
    return output(drawing, "entropy.json")


def test_no_two_processes_or_draws_share_their_entropy(drawn):
    values = [str(value).strip() for five in drawn.values() for value in five]
    assert {name: five for name, five in drawn.items() if len(set(five)) != 5} == {}
    assert len(set(values)) == len(values)


def test_a_rerun_draws_the_same_entropy_in_each_engine(drawing, drawn, engine):
    assert output(drawing, "entropy.json", "--engine", engine, preexec_fn=on_one_core) == drawn


@pytest.mark.slow
@pytest.mark.parametrize("options", [("--seed", 1), ("--numerics", "native")])
def test_another_seed_or_native_numerics_draw_other_entropy(drawing, drawn, options):
    other = output(drawing, "entropy.json", *options)
    assert [name for name in drawn if set(drawn[name]) & set(other[name])] == []


def test_each_step_has_its_own_entropy(tmp_path):
    script = "import random, sys; open(f'/out/{sys.argv[1]}', 'w').write(str(random.random()))"
    steps = [{"name": name, "command": f"python main.py {name}"} for name in ("first", "second")]
    registry = small_registry(tmp_path / "code", script, steps=steps, profiles={"min": {}}, code=".")
    outputs = run_folder("--registry", registry, "--output-dir", tmp_path / "results") / "outputs"
    assert (outputs / "first").read_text() != (outputs / "second").read_text()


def test_a_step_sees_the_recipes_cores_sorted_folders_and_the_real_clock(tmp_path, engine):
    registry, before = probe(tmp_path / "code", "machine"), time.time()
    run = run_folder("--registry", registry, "--engine", engine, "--threads", 67, cwd=tmp_path)
    seen = read_json(tmp_path / run / "outputs/machine.json")
    assert seen["cores"] == dict.fromkeys(seen["cores"], 67)
    assert seen["listings"] == {way: sorted(f"s{n}" for n in range(1000)) for way in seen["listings"]}
    assert seen["date"] == "1577836800"
    assert before < seen["clock"] < time.time()
    (step,) = read_json(tmp_path / run / "report.json")["steps"]
    assert step["allowance"]["cpus"] <= os.cpu_count() != 67, "the report must state the real machine"


def test_native_numerics_show_the_real_machine(tmp_path):
    seen = output(
        probe(tmp_path / "code", "machine"), "machine.json", "--numerics", "native", "--threads", 67
    )
    assert seen["cores"]["cpu_count"] != 67
    assert seen["listings"]["listdir"] != sorted(seen["listings"]["listdir"])
    assert seen["date"] is None


def test_an_unseeded_split_of_a_folder_reproduces(tmp_path, engine):
    script = """
        import json, os, random
        names = os.listdir("samples")
        random.shuffle(names)
        json.dump(names, open("split.json", "w"))
    """
    registry = small_registry(tmp_path / "code", script, deterministic=["split.json"])
    (registry / "samples").mkdir()
    for number in range(12):
        (registry / f"samples/{number}.txt").write_text(str(number))
    run = run_folder("--registry", registry, "--output-dir", tmp_path / "results")
    shutil.rmtree(registry)
    answer = mlperf("reproduce", run, "--engine", engine, "--format", "json", cwd=tmp_path).ok()
    assert [result["verdict"] for result in answer.json["results"]] == ["identical"]


def test_parallel_make_gives_each_target_the_same_entropy_in_any_order(tmp_path):
    folder = shutil.copytree(ROOT / "tests/environment-with-make", tmp_path / "code")
    (folder / "Makefile").write_text(
        "all: a.drawn b.drawn\n"
        "%.drawn: %.ready\n\tshuf -i 1-1000000000 -n 1 -o $@\n"
        "%.ready:\n\tif [ $* = $$LATE ]; then sleep 0.2; fi\n"
    )
    draws = []
    for late in "ab":
        workload = {"environment": "environment.yml", "command": "make -j2", "env": {"LATE": late}}
        (folder / "workloads.yaml").write_text(json.dumps({"workloads": {"probe": workload}}))
        run = run_folder("--registry", folder, "--output-dir", tmp_path / "results")
        draws.append([(run / f"outputs/{name}.drawn").read_text() for name in "ab"])
    assert draws[0] == draws[1]
    assert len(set(draws[0])) == 2


@pytest.fixture
def sweep_of(tmp_path):
    def sweep_of(script, *options):
        metrics = {"accuracy": {"scorer": "stdout", "pattern": r"accuracy: (\S+)"}}
        registry = small_registry(tmp_path / "code", f"import random, time; {script}", metrics=metrics)
        said = mlperf("run", "--registry", registry, "--output-dir", tmp_path / "results", *options).ok().out
        (point,) = read_json(next(tmp_path.glob("results/sweep-*/sweep.json")))["sweeps"][0]["points"]
        return " ".join(said.split()), point["summaries"]["accuracy"]

    return sweep_of


def test_seeds_give_error_bars_to_a_script_that_sets_none(sweep_of):
    said, accuracy = sweep_of("print('accuracy:', random.random())", "--seeds", "0,1,2")
    assert accuracy["n"] == 3
    assert accuracy["least"] < accuracy["median"] < accuracy["most"]
    assert "changed nothing" not in said
    assert "--seeds" not in said


def test_repetitions_of_one_seed_give_no_error_bars_even_if_they_differ(sweep_of):
    said, accuracy = sweep_of("print('accuracy:', random.random() + time.time() % 1 / 1e6)", "--repeat", 3)
    assert (accuracy["n"], accuracy["low"], accuracy["variation"]) == (1, None, None)
    assert "give no spread of quality. For error bars on quality, run several seeds" in said


@pytest.mark.slow
def test_a_reviewer_with_one_core_multiplies_to_the_same_bits(need_engine, tmp_path):
    script = """
        import hashlib, json, os, joblib, numpy, psutil
        first, second = numpy.random.default_rng(0).normal(size=(2, 700, 700)).astype("float32")
        del os.environ["LOKY_MAX_CPU_COUNT"]
        cores = [psutil.cpu_count(), psutil.cpu_count(logical=False), joblib.cpu_count(), joblib.cpu_count(True)]
        json.dump([hashlib.sha256(first @ second).hexdigest(), cores], open("seen.json", "w"))
    """
    registry = small_registry(tmp_path / "code", script)
    shutil.copytree(
        ROOT / "tests/environment-with-numpy",
        registry,
        dirs_exist_ok=True,
        ignore=lambda *_: ["workloads.yaml"],
    )
    options = ("seen.json", "--engine", need_engine("sandbox"), "--threads")
    product, cores = output(registry, *options, 3)
    assert cores == [3] * 4
    assert output(registry, *options, 3, preexec_fn=on_one_core) == [product, cores]
    assert output(registry, *options, 1)[0] != product, "the number of threads should reach the bits"


def test_seeds_that_a_script_overrides_changed_nothing_though_its_files_are_dated(sweep_of):
    script = (
        "random.seed(1); print('accuracy:', random.random()); open(f'{time.time_ns()}.txt', 'w').write('a')"
    )
    said, accuracy = sweep_of(script, "--seeds", "0,1,2")
    assert "The seeds changed nothing" in said
    assert (accuracy["n"], accuracy["low"]) == (1, None)


@pytest.mark.parametrize(
    ("versions", "count"),
    [
        ({"numpy": "2.0.0", "tensorflow-datasets": "4.9.0"}, 0),
        ({"jaxlib": "0.4.8"}, 0),
        ({"jaxlib": "0.4.34"}, 1),
        ({"jaxlib": "0.8.0"}, 1),
        ({"jaxlib": "0.10.0"}, 2),
        ({"jaxlib": "0.10.0", "tensorflow-cpu": "2.15.1"}, 0),
    ],
)
def test_xla_gets_only_the_flags_that_would_not_abort_it(versions, count):
    assert len(xla_flags(versions).split()) == count


@pytest.mark.slow
def test_unseeded_r_repeats_and_its_forked_workers_differ(tmp_path):
    """R seeds itself from the clock and its process id. The script fails if its two workers agree."""
    options = ("--registry", ROOT / "tests/repeatability", "-w", "r", "--output-dir", tmp_path, "--seed")
    first, again, other = (
        (run_folder(*options, seed) / "outputs/weights").read_bytes() for seed in (0, 0, 1)
    )
    assert first == again != other


def test_square_roots_in_the_place_of_mkl_are_exact(tmp_path):
    script = """
        import ctypes, json, math
        exact = []
        for name, kind in (("vmsSqrt", ctypes.c_float), ("vmdSqrt", ctypes.c_double)):
            values = (kind * 12)(*range(12))
            getattr(ctypes.CDLL(None), name)(11, values, values, ctypes.c_longlong(0))
            exact.append(list(values) == [*(kind(math.sqrt(n)).value for n in range(11)), 11])
        json.dump(exact, open("exact.json", "w"))
    """
    assert output(small_registry(tmp_path / "code", script), "exact.json") == [True, True]
