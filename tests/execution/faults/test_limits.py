"""Input past each stated limit is refused, within a cap on memory and CPU time. Large files are sparse."""

import os
import resource

import pytest

from mlperf_harness.formats import limits
from support import copy_run, mlperf, small_registry


def capped():
    resource.setrlimit(resource.RLIMIT_DATA, (700 * limits.MIB,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


def refusal(code, *arguments, cwd):
    answer = mlperf(*arguments, cwd=cwd, preexec_fn=capped)
    assert answer.code == code, answer.out + answer.err
    return answer.out + answer.err


def sparse(path):
    """Larger than the cap on memory, so that reading it whole would fail."""
    path.touch()
    os.truncate(path, limits.GIB)
    return path


ALIASES = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "limit"),
    [(None, "limit of 2"), ("[" * 51 + "]" * 51, "limit of 50"), (ALIASES, "limit of 200,000 values")],
    ids=["size", "depth", "aliases"],
)
def test_yaml_past_a_limit_is_refused(tmp_path, text, limit):
    file = tmp_path / "workloads.yaml"
    file.write_text(text) if text else sparse(file)
    assert limit in refusal(2, "list", "--registry", tmp_path, cwd=tmp_path)


def test_json_past_the_limit_is_refused(quick_run, tmp_path):
    run = copy_run(quick_run, tmp_path)
    sparse(run / "provenance.json")
    assert "provenance.json is larger than the limit of 64" in refusal(1, "verify", run, cwd=tmp_path)


def test_a_trust_list_past_the_limit_is_refused(quick_run, tmp_path):
    roster = sparse(tmp_path / "roster")
    assert "larger than the limit of 64" in refusal(2, "grade", quick_run, "--roster", roster, cwd=tmp_path)


def test_code_past_the_limit_is_refused(tmp_path):
    registry = small_registry(tmp_path / "r", "")
    sparse(registry / "table.csv")
    assert "the code passes the limit of 512" in refusal(2, "run", "--registry", registry, cwd=tmp_path)


STEPS = {
    "metrics file": (f"open('m.json', 'w').truncate({limits.TEXT_BYTES + 1})", "larger than the limit of 64"),
    "output size": (
        f"for name in 'ab': open(name, 'w').truncate({limits.OUTPUT_BYTES // 2 + 1})",
        "exceed the limit of 64",
    ),
    "output count": (
        f"for n in range({limits.OUTPUT_FILES + 100}): open(str(n), 'w').close()",
        "files and folders",
    ),
    "events": (
        f"""print('{{"mlperf": "rank", "rank": 0}}\\n' * {limits.EVENTS + 1})""",
        "or 200,000 events",
    ),
}


@pytest.mark.parametrize(("script", "limit"), STEPS.values(), ids=STEPS)
def test_a_step_that_writes_past_a_limit_fails(quick_run, tmp_path, script, limit):
    """`quick_run` has built the image, which the cap leaves no time for."""
    metrics = {"score": {"scorer": "json", "file": "m.json", "key": "score"}}
    registry = small_registry(tmp_path / "r", script, metrics=metrics)
    assert limit in refusal(1, "run", "--registry", registry, cwd=tmp_path)
