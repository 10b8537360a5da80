"""What a package carries only by digest, and which runs of a sweep it lacks."""

import gzip
import json
import zipfile

import pytest

from commands.sweep.trainer import call, trainer
from mlperf_harness.results.find import open_results
from support import small_registry

RECORDS = "".join(
    f"patient {number}: diagnosis {number * 7919 % 1000}, do not share\n" for number in range(50)
)
SCRIPT = """
    import gzip, json
    text = gzip.open("records.txt.gz", "rt").read()
    open("records.txt", "w").write(text)
    open("features.bin", "w").write(text.upper())
    open("model.bin", "w").write(f"weights of {len(text)}")
    json.dump({"count": len(text)}, open("metrics.json", "w"))
"""
NAMED = {
    "metrics": {"count": {"scorer": "json", "file": "metrics.json", "key": "count"}},
    "deterministic": ["model.bin"],
}


def with_records(folder, script=SCRIPT, dossier=None, **entry):
    registry = small_registry(folder / "registry", script, **{"datasets": ["records"], **NAMED, **entry})
    (registry / "records.txt.gz").write_bytes(gzip.compress(RECORDS.encode()))
    declared = {"datasets": {"records": {"path": "records.txt.gz", **(dossier or {})}}}
    (registry / "datasets.yaml").write_text(json.dumps(declared))
    return registry


def ran(registry, *options):
    call("lock", "--registry", registry).ok()
    call("run", "--registry", registry, "--output-dir", registry.parent / "results", *options).ok()
    return registry.parent / "results"


def package(results, target, *options):
    return call("package", results, "-o", target, "--accept-unobtainable", "--format", "json", *options)


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def outputs(path):
    return {name.split("/", 3)[3] for name in members(path) if "/outputs/" in name}


def withheld(answer):
    return {output["file"] for output in answer.ok().json["withheld"]}


def verdicts(path, registry, folder):
    again = call("reproduce", path, "--registry", registry, "--output-dir", folder, "--format", "json").ok()
    return [result["verdict"] for result in again.json["results"]]


@pytest.fixture(scope="module")
def private_results(tmp_path_factory):
    return ran(with_records(tmp_path_factory.mktemp("private")))


def test_after_private_data_only_named_outputs_are_carried_and_it_still_reproduces(private_results, tmp_path):
    planned = package(private_results, tmp_path / "p.zip", "--dry-run")
    sealed = package(private_results, tmp_path / "p.zip")
    assert withheld(sealed) == withheld(planned) == {"outputs/records.txt", "outputs/features.bin"}
    assert outputs(tmp_path / "p.zip") == {"outputs/metrics.json", "outputs/model.bin"}
    assert b"do not share" not in b"".join(members(tmp_path / "p.zip").values()).lower()
    for said in (
        planned.err,
        sealed.err,
        members(tmp_path / "p.zip")["README.md"].decode().replace("\\", ""),
    ):
        assert "outputs/features.bin: the run used the dataset records" in said
    call("verify", tmp_path / "p.zip").ok()
    assert verdicts(tmp_path / "p.zip", private_results.parent / "registry", tmp_path / "again") == [
        "identical"
    ]


def test_signing_afresh_and_packaging_again_keep_the_withheld_digests(private_results, tmp_path):
    def digests(path):
        with open_results(path) as (result,):
            return result.runs[0].outputs, result.runs[0].withheld

    package(private_results, tmp_path / "first.zip").ok()
    for source, options in [
        (private_results, ["--anonymous"]),
        ("first.zip", []),
        ("first.zip", ["--anonymous"]),
    ]:
        again = package(tmp_path / source, tmp_path / "next.zip", *options)
        assert withheld(again) == {"outputs/records.txt", "outputs/features.bin"}
        assert digests(tmp_path / "next.zip") == digests(tmp_path / "first.zip")
        (tmp_path / "next.zip").rename(tmp_path / "last.zip")
    assert verdicts(tmp_path / "last.zip", private_results.parent / "registry", tmp_path / "again") == [
        "identical"
    ]


def test_an_author_may_withhold_any_output_and_its_copies_go_with_it(tmp_path):
    script = SCRIPT + '    open("best.bin", "w").write(f"weights of {len(text)}")\n'
    registry = with_records(tmp_path, script, {"redistributable": True}, withhold=["feat*", "lgos"])
    results = ran(registry)
    some = package(results, tmp_path / "some.zip")
    assert (withheld(some), "names lgos, which matches no" in some.err) == ({"outputs/features.bin"}, True)
    more = package(
        results, tmp_path / "p.zip", "--withhold", "model.bin", "--withhold", "outputs/metrics.json"
    )
    assert (outputs(tmp_path / "p.zip"), "outputs/best.bin" in withheld(more)) == (
        {"outputs/records.txt"},
        True,
    )
    assert verdicts(tmp_path / "p.zip", registry, tmp_path / "again") == ["identical"]
    mistyped = package(results, tmp_path / "typo.zip", "--withhold", "modle.bin")
    assert (mistyped.code, "matches no output" in mistyped.err) == (2, True)


def test_copies_in_named_outputs_code_and_logs_do_not_pass_in_silence(tmp_path):
    script = (
        SCRIPT + '    print("first:", text.splitlines()[1]); open("sample.txt", "w").write(text[200:600])\n'
    )
    registry = with_records(tmp_path, script, deterministic=["records.txt", "sample.txt"])
    (registry / "backup.txt").write_text(RECORDS)
    results = ran(registry)
    refused = package(results, tmp_path / "p.zip")
    assert (refused.code, (tmp_path / "p.zip").exists(), "do not share" in refused.err) == (1, False, False)
    for finding in (
        "code/backup.txt is a copy",
        "logs/run.stdout.log:1 holds",
        "outputs/sample.txt:2 holds",
    ):
        assert finding in refused.err
    accepted = ["recipe/code/backup.txt", "logs/run.stdout.log"]
    options = ["--withhold", "sample.txt", *(f"--accept-copy={name}" for name in accepted)]
    sealed = package(results, tmp_path / "p.zip", *options)
    assert "outputs/records.txt" in withheld(sealed)
    assert sealed.json["left_out"][0]["copies"] == accepted
    assert "but there is a copy of all or a part of it in recipe/code/backup.txt" in sealed.err


def test_rows_are_found_whatever_stands_between_their_words(tmp_path):
    forms = {
        "list": "row",
        "spaces": "'  '.join(row)",
        "tabs": "repr(chr(9).join(row))",
        "dict": "dict(zip(header, row))",
        "json": "json.dumps(dict(zip(header, row)), indent=1)",
        "header": "header",
        "others": "[row[0], 'Nobody', *row[2:]]",
    }
    script = "import csv, json\nheader, *rows = csv.reader(open('people.csv'))\nprint(rows[0])\n"
    for name, form in forms.items():
        script += f"for row in rows: print({form}, file=open('{name}.txt', 'a'))\n"
    registry = small_registry(tmp_path / "registry", script, datasets=["people"], deterministic=["*.txt"])
    rows = "".join(f"{number},Kowalczyk,{1950 + number},0.{number}5,asthma\n" for number in range(9))
    (registry / "people.csv").write_text(f"identifier,last_name,year_of_birth,dose,diagnosis\n{rows}")
    (registry / "datasets.yaml").write_text("datasets: {people: {path: people.csv}}")
    results = ran(registry)
    found = package(results, tmp_path / "p.zip").json["error"]["message"].splitlines()[1:]
    files = {line.split(":")[0].strip() for line in found}
    assert files == {"logs/run.stdout.log", *(f"outputs/{name}.txt" for name in list(forms)[:5])}
    accepted = package(results, tmp_path / "p.zip", *(f"--accept-copy={name}" for name in files))
    assert "Only a sample of private data is searched for." in accepted.ok().err


def test_a_checkpoint_from_private_data_makes_its_user_private_and_is_not_withheld_in_silence(tmp_path):
    registry = with_records(tmp_path, deterministic=[])
    declared = json.loads((registry / "workloads.yaml").read_text())
    declared["workloads"]["serve"] = {
        "environment": "environment.yml",
        "command": "sh -c 'wc -c /inputs/checkpoint/model.bin > answer.txt; echo recalled > notes.txt'",
        "shared_checkpoint": {"workload": "probe", "files": ["model.bin"]},
        "deterministic": ["answer.txt"],
    }
    (registry / "workloads.yaml").write_text(json.dumps(declared))
    results, source = ran(registry, "-w", "serve"), "recipe/upstream/outputs"
    first = package(results, tmp_path / "first.zip", "-w", "serve")
    assert withheld(first) == {"outputs/notes.txt", f"{source}/records.txt", f"{source}/features.bin"}
    assert withheld(package(tmp_path / "first.zip", tmp_path / "p.zip", "--anonymous")) == withheld(first)
    assert verdicts(tmp_path / "p.zip", registry, tmp_path / "again") == ["identical"]
    assert withheld(package(tmp_path / "again", tmp_path / "rerun.zip", "--anonymous")) == withheld(first)
    refused = call("package", results, "-w", "serve", "--withhold", "model.bin", "--dry-run")
    assert (refused.code, "could not rerun" in refused.err) == (1, True)
    said = package(results, tmp_path / "no.zip", "-w", "serve", "--withhold", "model.bin").ok().err
    assert "A rerun starts from it" in said


def test_the_best_two_seeds_of_four_name_the_other_two(tmp_path):
    results = ran(trainer(tmp_path / "registry"), "--seeds", "0,1,2,3")
    sentence = "The sweep of probe planned 4 runs, of which 2 are absent: seed=2; seed=3."
    sealed = call("package", results, "--point", "seed=0,1", "--anonymous", "-o", tmp_path / "p.zip").ok()
    assert ("seed 0" in sealed.out, "seed 1" in sealed.out, sentence in sealed.err) == (True, True, True)
    readme = members(tmp_path / "p.zip")["README.md"].decode().replace("\\", "")
    assert (sentence in readme, "| Seed |" in readme) == (True, True)
    for form in ("table", "html"):
        assert sentence in call("report", tmp_path / "p.zip", "--format", form).ok().out
    one = call("package", results, "--point", "seed=2", "-o", tmp_path / "one.zip", "--format", "json").ok()
    assert (one.json["results"][0]["seed"], one.json["absent"][0]["names"]) == (
        2,
        ["seed=0", "seed=1", "seed=3"],
    )
    assert "3 are absent" in call("report", tmp_path / "one.zip").ok().err
    assert call("package", results, "--dry-run", "--format", "json").ok().json["absent"] == []
