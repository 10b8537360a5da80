"""Registries as people write them, and what they are told when one is wrong."""

import re
import textwrap

import pytest

from mlperf_harness.formats import limits
from mlperf_harness.formats.datasets import DatasetsFile
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.workloads import WorkloadsFile
from mlperf_harness.registry.load import load_registry
from mlperf_harness.results.scoring.judge import all_scorers
from support import ROOT, mlperf

HEAD = "workloads:\n  mine:\n    environment: requirements.txt\n"
COMMAND = "command: python train.py\n"


@pytest.fixture
def load(tmp_path):
    def load(entry, datasets=None):
        (tmp_path / "workloads.yaml").write_text(HEAD + textwrap.indent(entry, "    "))
        if datasets:
            (tmp_path / "datasets.yaml").write_text(datasets)
        return load_registry(tmp_path)

    return load


def test_numbers_and_sizes_are_taken_in_their_usual_spellings(load):
    entry = """limits: {memory: 8GB, shared_memory: 1.5 GiB, disk: 1000, seconds: 60}
profiles: {min: {params: {learning_rate: 1e-4, eps: 1e-300, steps: 10_000, layers: [1, 2], country: no}}}
metrics: {loss: {scorer: json, tolerance: 1, at_most: .5}}
deterministic: model.pt
"""
    mine = load(COMMAND + entry).workload("mine")
    assert (mine.limits.memory, mine.limits.shared_memory, mine.limits.disk) == (8 * 10**9, 3 * 2**29, 1000)
    params = {"learning_rate": 1e-4, "eps": 1e-300, "steps": 10000, "layers": (1, 2), "country": "no"}
    assert mine.profiles["min"].params == params
    assert (mine.metrics["loss"].tolerance, mine.metrics["loss"].at_most) == (1, 0.5)
    assert mine.deterministic == ("model.pt",)


def test_words_for_another_program_keep_their_spelling(load):
    entry = "command: [run, 3.10, 1e5, 007, True]\nenv: {V: 3.10}\nprofiles: {min: {args: [--lr, 1e-4]}}"
    mine = load(entry).workload("mine")
    assert mine.command == ("run", "3.10", "1e5", "007", "True")
    assert (mine.env, mine.profiles["min"].args) == ({"V": "3.10"}, ("--lr", "1e-4"))


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("""bash -c 'a && b > "c"'""", ("bash", "-c", 'a && b > "c"')),
        ("tr ';' \\;", ("tr", ";", ";")),
        ("|\n  python a.py \\\n    --fast\n", ("python", "a.py", "--fast")),
        (">\n  python a.py\n  --fast\n", ("python", "a.py", "--fast")),
    ],
)
def test_command_is_split_as_a_shell_would(load, written, words):
    assert load(f"command: {written}").workload("mine").command == words


@pytest.mark.parametrize("commit", ["1234567890" * 4, "0" * 40, "1234567", "12345e6", "1.10"])
def test_revision_that_looks_like_a_number_is_text(load, commit):
    datasets = f"datasets:\n  model: {{huggingface: a/b, revision: {commit}}}"
    assert load(COMMAND, datasets).dataset("model").revision == commit


def test_file_saved_on_windows_gives_the_same_registry(tmp_path):
    text = (ROOT / "registry/workloads.yaml").read_text()
    (folder := tmp_path / "mes données").mkdir()
    (folder / "workloads.yaml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_registry(folder).workloads == load_registry().workloads


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (COMMAND + "metrcs: {}", ":5: workloads.mine.metrcs: unknown key; did you mean 'metrics'?"),
        (COMMAND + "\ncommand: b", ":6: workloads.mine.command: duplicate key, first on line 4."),
        (
            COMMAND + "profiles:\n  min:\n    threads: two",
            ":7: workloads.mine.profiles.min.threads: Input should",
        ),
        (COMMAND + "profiles:\n  min: {seed: '1'}", ":6: workloads.mine.profiles.min.seed: Input should"),
        (COMMAND + "profiles:\n  mid: {}", ":6: workloads.mine.profiles.mid: Input should be 'min', 'max'"),
        (COMMAND + "profiles:\n  min:", "profiles.min: Input should be an object, but it is empty"),
        (COMMAND + "metrics:\n  a: {file: b}", ":6: workloads.mine.metrics.a.scorer: this field is required"),
        (
            COMMAND + "metrics:\n  a: {scorer: json, tolerance: .nan}",
            ":6: workloads.mine.metrics.a.tolerance",
        ),
        (
            COMMAND + "metrics:\n  a: {scorer: json, tolerance: 1e999}",
            ":6: workloads.mine.metrics.a.tolerance",
        ),
        (COMMAND + "limits: {memory: lots}", ":5: workloads.mine.limits.memory: a size looks like 4GiB"),
        (COMMAND + "title: 2024", "(found '2024'); put it in quotes"),
        (COMMAND + "starter: yes", "(found 'yes'); write true or false"),
        (
            COMMAND + "deterministic: [../model.pt]",
            ":5: workloads.mine.deterministic.0: '../model.pt' must be",
        ),
        (COMMAND + "\ttitle: a", ":5: not valid YAML"),
        ("command: [python, {seed}]", ":4: workloads.mine.command.1: Input should be a valid string"),
        ("command: python a.py && python b.py", "bash -c"),
        ("command: python a.py 2>&1", "bash -c"),
        ("command: |\n  python a.py\n  python b.py", "a command is one line"),
        ("command: DEBUG=1 python a.py", "under `env`"),
        ("steps: [{name: a, command: b}]\nprofiles: {min: {args: --fast}}", "`args` go with `command`"),
        ("title: Nothing to run", ":2: workloads.mine: give either `command` or `steps`"),
    ],
)
def test_mistake_is_given_with_file_line_and_field(load, tmp_path, entry, message):
    with pytest.raises(InputError, match=re.escape(message)) as raised:
        load(entry)
    assert str(raised.value).startswith(f"{tmp_path}/workloads.yaml:")


def test_mistake_in_datasets_is_exit_2_on_the_command_line(load, tmp_path):
    load(COMMAND)
    (tmp_path / "datasets.yaml").write_text("datasets:\n  mine:\n    path: data\n    licence: MIT\n")
    answer = mlperf("list", "--registry", tmp_path)
    assert answer.code == 2
    assert "datasets.yaml:4: datasets.mine.licence: unknown key; did you mean 'license'?" in answer.err


def aliases(first, levels):
    return f"a0: &a0 {first}\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(levels))


PAST_THE_LIMITS = {
    "bytes": "#" * (limits.YAML_BYTES + 1),
    "depth": "a: " + "[" * 60 + "]" * 60,
    "values": "a: [" + "1," * (limits.YAML_NODES + 1) + "]",
    "aliases": aliases("x", 20),
    "long text under aliases": aliases("x" * 10**6, 4),
    "a cycle": "a: &a [*a]",
}


@pytest.mark.parametrize("kind", PAST_THE_LIMITS)
def test_yaml_past_a_limit_is_refused(load, kind):
    with pytest.raises(InputError, match="the limit of"):
        load(PAST_THE_LIMITS[kind])


def test_only_the_first_of_very_many_mistakes_are_listed(load):
    with pytest.raises(InputError) as raised:
        load(COMMAND + "".join(f"key{n}: 1\n" for n in range(20_000)))
    assert len(str(raised.value).splitlines()) == 10


@pytest.mark.parametrize("model", [WorkloadsFile, DatasetsFile])
def test_reference_page_names_every_field_and_scorer(model):
    schema = model.model_json_schema()
    fields = {name for part in [schema, *schema["$defs"].values()] for name in part["properties"]}
    page = (ROOT / "docs/registry.md").read_text() + (ROOT / "docs/papers.md").read_text()
    named = {word for code in re.findall(r"`([^`\n]+)`", page) for word in re.findall(r"\w+", code)}
    assert (fields | all_scorers().keys()) - named == set()
