"""Tags and tabs in YAML."""

import json
from pathlib import Path

import pytest

from commands.sweep.trainer import call
from mlperf_harness.formats.errors import InputError
from mlperf_harness.host.yamlfile import parse_yaml
from support import small_registry


def read(text):
    return parse_yaml(text, Path("file.yaml"), any_tag=False).value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("!!str 3.10", "3.10"),
        ("!!str true", "true"),
        ("!!str", ""),
        ("!<tag:yaml.org,2002:str> 1", "1"),
        ('!!int "3"', 3),
        ("!!float 3", 3.0),
        ('!!bool "false"', False),
        ('!!null ""', None),
        ("!!seq [1]", [1]),
        ("3.10", 3.1),
    ],
)
def test_a_tag_decides_the_type(text, value):
    assert repr(read(f"key: {text}")["key"]) == repr(value)


@pytest.mark.parametrize(
    "text",
    ["!!int 3.5", "!!bool maybe", "!!str [1]", "!!map 1", "!include a.yaml", "! grep x", "!!binary aGk="],
)
def test_a_tag_that_cannot_be_honoured_is_refused_with_its_line(text):
    with pytest.raises(InputError, match=r"file.yaml:2: .*tag"):
        read(f"first: 1\nkey: {text}")


def test_the_tags_of_another_program_are_passed_over():
    assert parse_yaml("a: !!python/tuple [1]", Path("hydra.yaml")).value == {"a": [1]}


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("a:\n\tb: 1", 2),
        ("a:\n  b: 1\n\tc: 2", 3),
        ("a:\r\n  b: 1\r\n  \tc: 2", 3),
        ("a: |\n\tb", 2),
        ("-\ta", 1),
    ],
)
def test_a_tab_in_the_indentation_is_named(text, line):
    with pytest.raises(InputError, match=f"file.yaml:{line}: .*with a tab"):
        read(text)


def test_a_no_break_space_after_a_key_is_named():
    with pytest.raises(InputError, match=r"file.yaml:2: .*no-break space"):
        read("a:\n  b:\xa01\n  c: 2")


def test_text_that_is_tagged_reaches_the_workload_as_it_was_written(tmp_path):
    script = 'import shutil; shutil.copy("/job/job.json", "seen.json")'
    registry = small_registry(tmp_path / "registry", script, profiles={"min": {"params": {"python": "HERE"}}})
    declared = registry / "workloads.yaml"
    declared.write_text(declared.read_text().replace('"HERE"', "!!str 3.10"))
    made = call("run", "--registry", registry, "--output-dir", tmp_path / "out", "--format", "json").ok()
    seen = json.loads(Path(made.json["runs"][0]["path"], "outputs/seen.json").read_text())
    assert seen["params"] == {"python": "3.10"}
