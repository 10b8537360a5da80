"""A fault of the reviewer's machine ends in an error with a remedy, and nothing is signed about the author."""

import errno
import json
import resource
import shutil
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import pytest

import mlperf_harness as api
from commands.sweep.trainer import call
from mlperf_harness.commands.reproduction import rerun, trials
from mlperf_harness.formats.errors import MachineError
from mlperf_harness.host.store import DATA
from support import mlperf, read_json, small_registry
from web import serving

SCRIPT = """
    import json, mmap, os, time
    {}
    json.dump({{"accuracy": 0.5}}, open("metrics.json", "w"))
"""
METRICS = {"accuracy": {"scorer": "json", "file": "metrics.json", "key": "accuracy", "tolerance": 0.1}}
NO_DAEMON = {"DOCKER_HOST": "unix:///dev/null/docker.sock"}


def run(folder, line, *options, **entry):
    entry = {"metrics": METRICS, "deterministic": ["metrics.json"]} | entry
    registry = small_registry(folder / "paper", SCRIPT.format(line), **entry)
    answer = call("run", "--registry", registry, "--output-dir", folder / "runs", "--format=json", *options)
    return Path(answer.ok().json["runs"][0]["path"])


@pytest.fixture
def no_verdict(tmp_path):
    """Reproduce, check that nothing was signed or judged, and return the exit code and the error's text."""

    def no_verdict(path, *options, command=call, **more):
        answer = command(
            "reproduce", path, *options, "--output-dir", tmp_path / "out", "--format=json", **more
        )
        error = answer.json["error"]
        assert (answer.json.keys(), error["exit_code"]) == ({"passed", "error"}, answer.code)
        assert error["remedy"]
        assert answer.err.count("error: ") == 1
        assert not list(tmp_path.glob("out/reproduction-*"))
        return answer.code, f"{error['message']} {error['remedy']}"

    return no_verdict


def test_a_missing_engine_is_an_error_in_python_and_in_the_files_for_ci(
    quick_package, no_verdict, tmp_path, monkeypatch
):
    files = ("--junit", tmp_path / "junit.xml", "--summary", tmp_path / "summary.md")
    code, text = no_verdict(quick_package, "--engine", "docker", *files, env=NO_DAEMON)
    assert (code, "No Docker daemon answers" in text) == (3, True)
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["1", "0", "1"]
    assert "nothing against the result" in suite.find("testcase/error").get("message")
    assert "There is no verdict" in (tmp_path / "summary.md").read_text()
    monkeypatch.setenv("DOCKER_HOST", NO_DAEMON["DOCKER_HOST"])
    with pytest.raises(MachineError, match="No Docker daemon"):
        api.reproduce(quick_package, engine="docker", output_dir=tmp_path / "out")


@pytest.mark.parametrize(
    ("line", "kind", "value", "option"),
    [
        ("mmap.mmap(-1, 2**38, mmap.MAP_PRIVATE, mmap.PROT_READ)", resource.RLIMIT_AS, 2**37, "-v"),
        ("open('/tmp/big', 'wb').truncate(2**31)", resource.RLIMIT_FSIZE, 2**30, "-f"),
        ("held = [open('/dev/null') for _ in range(300)]", resource.RLIMIT_NOFILE, 256, "-n"),
    ],
)
def test_a_ulimit_of_the_reviewers_shell_is_named(
    line, kind, value, option, need_engine, no_verdict, tmp_path
):
    original = run(tmp_path, line, "--engine", need_engine("sandbox"))
    lower = partial(resource.setrlimit, kind, (value, value))
    code, text = no_verdict(original, "--engine", "sandbox", command=mlperf, preexec_fn=lower)
    assert (code, f"(ulimit {option})" in text) == (3, True)


def test_a_soft_limit_on_open_files_does_not_reach_a_container(need_engine, tmp_path):
    line = "held = [open('/dev/null') for _ in range(300)]"
    registry = small_registry(tmp_path / "paper", SCRIPT.format(line))
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    lower = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (256, hard))
    mlperf("run", "--engine", need_engine("sandbox"), cwd=registry, preexec_fn=lower).ok()


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("raise SystemExit(143)", "SIGTERM"),
        ("raise SystemExit(132)", "SIGILL"),
        ("raise SystemExit(137)", "was killed"),
        ("bytes(2**62)", "MemoryError"),
        ("raise OSError(122, os.strerror(122))", "the disk is full"),
    ],
)
def test_a_step_that_the_machine_may_have_ended_is_not_held_against_the_author(
    ending, cause, no_verdict, tmp_path
):
    original = run(tmp_path, f"if os.environ['MLPERF_SEED'] == '1': {ending}", limits={"memory": "1GiB"})
    code, text = no_verdict(original, "--seed", 1)
    assert (code, cause in text) == (3, True)


def test_a_step_that_fails_by_itself_keeps_its_verdict_under_a_ulimit(tmp_path):
    original = run(tmp_path, "assert os.environ['MLPERF_SEED'] == '0'")
    lower = partial(resource.setrlimit, resource.RLIMIT_AS, (2**37, 2**37))
    answer = mlperf("reproduce", original, "--seed", 1, "--format=json", cwd=tmp_path, preexec_fn=lower)
    assert (answer.code, answer.json["results"][0]["verdict"]) == (1, "not-comparable")


def test_a_page_in_place_of_a_download_and_a_bad_certificate_file_give_no_verdict(no_verdict, tmp_path):
    (tmp_path / "paper").mkdir()
    (tmp_path / "rows").write_text(f"the rows of {tmp_path}")
    (tmp_path / "paper/datasets.yaml").write_text(json.dumps({"datasets": {"rows": {"path": "../rows"}}}))
    registry = small_registry(tmp_path / "paper", "", datasets=["rows"])
    call("lock", "--registry", registry).ok()
    original = run(tmp_path, "", datasets=["rows"])
    [file] = read_json(original / "recipe/recipe.json")["inputs"][0]["files"]
    DATA.remove(file["sha256"])
    with serving({f"/rows/{file['name']}": b"<h1>Please sign in</h1>"}) as portal:
        code, text = no_verdict(original, "--mirror", portal.url)
        assert (code, "its network may be the cause" in text) == (3, True)
        secure = portal.url.replace("http:", "https:")
        code, text = no_verdict(original, "--mirror", secure, env={"SSL_CERT_FILE": tmp_path / "rows"})
        assert (code, "no PEM certificate" in text) == (2, True)


@pytest.mark.parametrize("step", ["run_jobs", "compare"])
def test_other_runs_keep_their_verdicts_and_the_statement_names_the_run_without_one(
    step, quick_registry, quick_run, tmp_path, monkeypatch
):
    shutil.copytree(quick_run, tmp_path / "runs/a")
    call("run", "--registry", quick_registry, "--seed", 1, "--output-dir", tmp_path / "runs").ok()
    real, calls = getattr(rerun, step), []

    def full_at_first(*arguments):
        calls.append(arguments)
        if len(calls) == 1:
            raise OSError(errno.ENOSPC, "No space left on device", "/home/reviewer")
        return real(*arguments)

    monkeypatch.setattr(rerun, step, full_at_first)
    answer = call("reproduce", tmp_path / "runs", "--output-dir", tmp_path / "out", "--format=json")
    assert (answer.code, answer.json["passed"], answer.json["error"]["exit_code"]) == (3, False, 3)
    folder = Path(answer.json["path"])
    signed = read_json(folder / "reproduction.json")
    assert [result["verdict"] for result in signed["results"]] == ["identical"]
    assert (signed["unjudged"], signed["passed"]) == (["a"], False)
    assert "There is no verdict on a" in (folder / "reproduction.html").read_text()
    assert not any(b"/home/reviewer" in path.read_bytes() for path in folder.iterdir())


def test_an_engine_that_breaks_before_the_deciding_rerun_gives_no_verdict(no_verdict, tmp_path, monkeypatch):
    original = run(tmp_path, "open('model', 'w').write(str(time.time()))", deterministic=["model"])

    def broken(*_):
        raise MachineError("The engine died.", "Start it again.")

    monkeypatch.setattr(trials, "execute", broken)
    assert no_verdict(original) == (3, "The engine died. Start it again.")
