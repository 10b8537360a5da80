"""A bad environment variable gets an error that names it."""

import pytest

from commands.sweep.trainer import call
from mlperf_harness.containers.indexes import conda_channel, extra_indexes, pypi_index
from mlperf_harness.formats.errors import InputError
from mlperf_harness.host.download import patience
from support import small_registry


@pytest.mark.parametrize(("text", "seconds"), [("30s", 30), ("2m", 120), (" 0.5 ", 0.5), ("", 30)])
def test_a_time_may_have_a_unit(text, seconds, monkeypatch):
    monkeypatch.setenv("MLPERF_TIMEOUT", text)
    assert patience() == seconds


@pytest.mark.parametrize(
    ("name", "text"),
    [
        *(("MLPERF_TIMEOUT", text) for text in ("soon", "0", "-1", "nan", "inf", "1e99", "9" * 30, "²")),
        ("HF_ENDPOINT", "http://[bad"),
    ],
)
def test_a_command_names_the_variable_that_it_cannot_use(name, text, tmp_path):
    registry = small_registry(tmp_path, "", datasets=["model"])
    (registry / "datasets.yaml").write_text("datasets: {model: {huggingface: a/b, revision: main}}")
    answer = call("lock", "--registry", registry, env={"HF_ENDPOINT": "http://127.0.0.1:9", name: text})
    assert (answer.code, name in answer.err) == (2, True)


def test_a_malformed_mirror_is_named_without_its_password():
    answer = call("fetch", "--dry-run", env={"MLPERF_MIRROR": "http://me:hunter2" + "@[bad"})
    assert (answer.code, "MLPERF_MIRROR" in answer.err, "hunter2" in answer.err) == (2, True, False)


@pytest.mark.parametrize("text", ["http://[bad", "nonsense", "http://127.0.0.1:port/", "https://"])
@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("MLPERF_CONDA_CHANNEL", conda_channel),
        ("MLPERF_PYPI_INDEX", pypi_index),
        ("MLPERF_PYPI_EXTRA_INDEX", extra_indexes),
    ],
)
def test_an_index_must_be_an_http_address(name, read, text, monkeypatch):
    monkeypatch.setenv(name, text)
    with pytest.raises(InputError, match=name):
        read()
