"""A folder with a whole class's packages."""

import csv
import shutil
import zipfile

import pytest

from commands.reference.quick_suite import call, make_suite
from mlperf_harness.host.keys import enrol, signing_key
from mlperf_harness.results.bag import write_bag
from mlperf_harness.results.signed_folder import seal_folder
from mlperf_harness.trust.signatures import PrivateKey, key_fingerprint
from support import copy_run, edit_json, edit_yaml, read_json, sign_afresh


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    """Two students ran one recipe, so their weights are equal."""
    folder = tmp_path_factory.mktemp("course")
    registry = make_suite(folder / "registry")
    for student in ("a", "b"):
        call("run", "-w", "probe", "--registry", registry, "--output-dir", folder / student).ok()
        anonymous = ["--anonymous"] * (student == "b")
        target = folder / "class" / f"{student}.zip"
        call("package", folder / student, "--registry", registry, "-o", target, *anonymous).ok()
    return folder


@pytest.fixture
def inbox(course, tmp_path):
    return shutil.copytree(course / "class", tmp_path / "submissions élèves")


@pytest.fixture
def grade(course, tmp_path):
    return lambda path, *more, registry=course / "registry": call(
        "grade", path, "--registry", registry, "--output-dir", tmp_path / "grades", "--format=json", *more
    )


def run_of(course, student):
    return next((course / student).glob("probe-*"))


def failed(answer):
    return {r["submission"]: set(r["failed_rules"]) for r in answer.json["results"] if not r["passed"]}


def test_equal_weights_are_no_sign_of_copying(grade, inbox, course):
    assert len({(run_of(course, student) / "outputs/model.txt").read_text() for student in "ab"}) == 1
    results = grade(inbox).ok().json["results"]
    assert [(r["submission"], r["signer_name"], r["value"]) for r in results] == [
        ("a.zip", "you", 0.797),
        ("b.zip", None, 0.797),
    ]


@pytest.mark.parametrize("disguise", ["none", "anonymised", "signed afresh", "step times edited"])
def test_a_copy_is_flagged_with_its_original_and_nobody_else(grade, inbox, course, tmp_path, disguise):
    run, options = (
        copy_run(run_of(course, "a"), tmp_path),
        ["--registry", course / "registry", "-o", inbox / "c.zip"],
    )
    if disguise == "step times edited":
        edit_json(run / "report.json", lambda report: [step.update(seconds=9.5) for step in report["steps"]])
    if disguise in ("signed afresh", "step times edited"):
        sign_afresh(run)
    call("package", run, *options, *["--anonymous"] * (disguise == "anonymised")).ok()
    assert {name for name, rules in failed(grade(inbox)).items() if "grade.copy" in rules} == {
        "a.zip",
        "c.zip",
    }


def test_a_run_beside_its_own_package_is_no_copy(grade, inbox, course):
    shutil.copytree(run_of(course, "a"), inbox / "run")
    assert len(grade(inbox).ok().json["results"]) == 3


def test_bad_submissions_never_stop_the_rest(grade, inbox, course, tmp_path):
    key = PrivateKey.generate()
    (inbox / "empty.zip").touch()
    (inbox / "cut.zip").write_bytes((inbox / "a.zip").read_bytes()[:5000])
    with zipfile.ZipFile(inbox / "escape.zip", "w") as archive:
        archive.writestr("../escaped", "")
    write_bag(inbox / "storage.zip", {"data/findings.json": b"{}"}, {}, "storage", key, {})
    write_bag(inbox / "hollow.zip", {"data/note": b""}, {}, "package", key, {})
    write_bag(inbox / "unsigned.zip", {"data/runs/one/report.json": b"{}"}, {}, "package", key, {})
    (inbox / "reproduction").mkdir()
    seal_folder(inbox / "reproduction", "reproduction", key, {})
    for name, content in (("nested", "[" * 100_000), ("other", '{"schema": "mlperf-edu/report/9"}')):
        shutil.copytree(run_of(course, "a"), inbox / name)
        (inbox / name / "report.json").write_text(content)
        sign_afresh(inbox / name)
    answer = grade(inbox)
    assert answer.code == 1
    assert set(failed(answer)) == {path.name for path in inbox.iterdir()} - {"a.zip", "b.zip"}
    assert all("grade.gradable" in rules for rules in failed(answer).values())
    assert "verify.signature" in failed(answer)["unsigned.zip"]
    assert not (tmp_path / "escaped").exists()
    assert (grade(inbox / "storage.zip").code, grade(inbox / "empty.zip").code) == (1, 2)


def test_labels_that_this_machine_cannot_get_leave_a_result_unchecked(grade, inbox, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
        patch.setenv("DOCKER_HOST", f"unix://{tmp_path}/no-daemon.sock")
        answer = grade(inbox, "--engine", "docker")
    assert answer.code == 3
    assert {f["status"] for f in answer.json["findings"] if f["rule"] == "grade.gradable"} == {"unchecked"}
    assert len(failed(answer)) == 2


def test_with_a_roster_an_unknown_signer_fails(grade, inbox, tmp_path):
    roster = tmp_path / "roster"
    enrol(roster, signing_key(None).public_key(), "Student A")
    roster.write_bytes(b"\xef\xbb\xbf" + roster.read_bytes().replace(b"\n", b"\r\n"))
    answer = grade(inbox, "--roster", roster)
    assert (failed(answer), answer.json["results"][0]["signer_name"]) == (
        {"b.zip": {"grade.signer"}},
        "Student A",
    )
    grade(inbox, "--roster", roster, "--signer", answer.json["results"][1]["signer"]).ok()
    assert set(failed(grade(inbox, "--signer", key_fingerprint(PrivateKey.generate().public_key())))) == {
        "a.zip",
        "b.zip",
    }
    roster.write_text("# nobody\n")
    assert grade(inbox, "--roster", roster).code == 2


def test_a_file_name_stays_text_in_every_export(grade, inbox, tmp_path):
    (inbox / "a.zip").rename(inbox / "=1+1<script>.zip")
    answer = grade(inbox).ok()
    assert read_json(tmp_path / "grades/grades.json") == answer.json
    with (tmp_path / "grades/grades.csv").open() as table:
        assert [(row["submission"], row["passed"]) for row in csv.DictReader(table)] == [
            ("'=1+1<script>.zip", "true"),
            ("b.zip", "true"),
        ]
    page = (tmp_path / "grades/grades.html").read_text()
    assert "<script>" not in page
    assert "not endorsed by MLCommons" in page


def test_grading_writes_nothing_into_a_result_and_a_dry_run_nothing_at_all(grade, course, tmp_path):
    run = copy_run(run_of(course, "a"), tmp_path)
    assert grade(run, "--dry-run").ok().json["planned"] == [{"path": run.name}]
    assert grade(run, "--output-dir", run / "grades").code == 2
    assert not list(tmp_path.rglob("grades*"))


@pytest.mark.parametrize("loose", [["report.json"], ["signer.pem"], ["provenance.json", "report.json"]])
def test_a_loose_file_of_a_run_hides_nobody(grade, inbox, course, loose):
    for name in loose:
        shutil.copy(run_of(course, "a") / name, inbox)
    answer = grade(inbox)
    assert (set(failed(answer)), len(answer.json["results"])) == (set(loose), 2 + len(loose))
    (inbox / "b.zip").unlink()
    call("verify", inbox).ok()
    call("package", inbox, "--dry-run").ok()


def test_what_remains_of_a_run_or_an_unpacked_package_still_fails(inbox, course, tmp_path):
    (inbox / "b.zip").unlink()
    (inbox / "remains").mkdir()
    shutil.copy(run_of(course, "a") / "report.json", inbox / "remains")
    assert call("verify", inbox).code == 1
    shutil.unpack_archive(inbox / "a.zip", tmp_path / "unpacked")
    next((tmp_path / "unpacked").glob("provenance.json")).unlink()
    assert call("verify", tmp_path / "unpacked").code == 1


def test_an_entry_with_no_result_fails_and_the_harness_s_own_files_do_not(grade, inbox):
    own = [
        "unfinished/probe/train.log",
        "grades.csv",
        "validation-smoke.html",
        "sweep-1a/sweep.json",
        ".DS_Store",
    ]
    for name in [*own, "bob/bob.tar.gz", "eve.rar", "kim/unfinished/probe/train.log"]:
        (inbox / name).parent.mkdir(parents=True, exist_ok=True)
        (inbox / name).touch()
    answer = grade(inbox, "--output-dir", inbox / "marks")
    assert (answer.code, failed(answer)) == (
        1,
        {name: {"grade.gradable"} for name in ("bob", "eve.rar", "kim")},
    )
    assert grade(inbox, "--dry-run").json["no_result"] == ["bob", "eve.rar", "kim"]


def test_a_roster_member_who_handed_in_nothing_is_named(grade, inbox, tmp_path):
    (inbox / "b.zip").unlink()
    enrol(inbox / "roster", signing_key(None).public_key(), "ann")
    enrol(inbox / "roster", PrivateKey.generate().public_key(), "zoe")
    assert grade(inbox, "--roster", inbox / "roster").ok().json["absent"] == ["zoe"]
    for name in ("grades.csv", "grades.html"):
        assert "zoe signed no intact submission" in (tmp_path / "grades" / name).read_text()
    assert grade(inbox / "a.zip", "--roster", inbox / "roster").ok().json["absent"] == []


def test_a_reproduction_is_skipped_beside_runs_and_fails_by_itself(grade, course, tmp_path):
    ann = tmp_path / "class/ann"
    call("reproduce", run_of(course, "a"), "--registry", course / "registry", "--output-dir", ann).ok()
    statement = next(ann.glob("reproduction-*"))
    assert len(grade(ann).ok().json["results"]) == 1
    assert grade(statement).failures == {"grade.gradable"}
    shutil.copytree(statement, ann.parent / "bob" / statement.name)
    shutil.copytree(statement, ann.parent / "eve")
    assert set(failed(grade(ann.parent))) == {f"bob/{statement.name}", "eve"}


def test_a_run_signed_as_another_kind_fails_every_check(grade, course, tmp_path):
    run = copy_run(run_of(course, "a"), tmp_path)
    seal_folder(run, "evidence", signing_key(None), {})
    shutil.copytree(run_of(course, "b"), run.parent / "honest")
    assert call("verify", run.parent, "--format=json").failures == {"verify.kind"}
    assert "verify.kind" in failed(grade(run.parent))[run.name]
    assert call("report", run.parent).code == 1


def test_an_unknown_workload_asks_for_its_registry_even_beside_a_suggestion(grade, inbox, course, tmp_path):
    registry = shutil.copytree(course / "registry", tmp_path / "other")
    edit_yaml(registry / "workloads.yaml", lambda d: d.update(workloads={"probes": d["workloads"]["probe"]}))
    (finding,) = (f for f in grade(inbox / "a.zip", registry=registry).json["findings"] if f["blocking"])
    assert ("probes" in finding["remedy"], "--registry" in finding["remedy"]) == (True, True)
