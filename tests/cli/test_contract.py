"""What scripts rely on: commands, JSON on standard output, and exit codes."""

import json

import pytest
import typer.main

from mlperf_harness import __version__
from mlperf_harness.cli.app import make_app
from mlperf_harness.cli.main import invoke
from support import mlperf, read_json

CONTRACT = "doctor list info fetch cache lock build run report verify grade audit validate reference package"


def commands(command=None, path=()):
    command = command or typer.main.get_command(make_app())
    yield path, command
    for name, child in getattr(command, "commands", {}).items():
        yield from commands(child, (*path, name))


def test_every_command_of_the_contract_exists():
    assert {path[0] for path, _ in commands() if path} == {
        *CONTRACT.split(),
        "reproduce",
        "compare",
        "shell",
        "unpack",
        "init",
        "seal",
        "key",
        "storage",
    }


@pytest.mark.parametrize(
    ("path", "command"),
    list(commands()),
    ids=lambda value: " ".join(value) if isinstance(value, tuple) else "",
)
def test_each_help_has_an_example_and_each_command_speaks_json(path, command, capsys):
    assert invoke([*path, "--help"]) == 0
    assert "Example: mlperf" in " ".join(capsys.readouterr().out.split())
    if not hasattr(command, "commands"):
        assert any("--format" in parameter.opts for parameter in command.params)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["run", "-w", "resnet-fashion"], "Did you mean resnet-fashion-train?"),
        (["run", "--profile", "huge"], "huge"),
        (["run", "--suite", "vison"], "Did you mean vision?"),
        (["list", "--registry", "absent"], "holds no workloads.yaml"),
        (["verify", "absent"], "does not exist"),
        (["fetch", "--mirror", "absent"], "neither a folder nor"),
        (["verify", ".", "--signer", "me"], "not a key's fingerprint"),
    ],
)
def test_bad_usage_exits_2_with_one_json_document(arguments, cause, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert invoke([*arguments, "--format", "json"]) == 2
    assert cause in " ".join(map(str, json.loads(capsys.readouterr().out)["error"].values()))


def test_version_and_shell_completion():
    assert mlperf("--version").ok().out == f"mlperf {__version__}\n"
    asking = {"_MLPERF_COMPLETE": "complete_bash", "COMP_WORDS": "mlperf rep", "COMP_CWORD": 1}
    assert set(mlperf(env=asking).ok().out.split()) == {"report", "reproduce"}


def test_list_info_and_report_have_their_keys(min_run):
    listed = mlperf("list", "--format", "json").ok().json["workloads"]
    assert {"id", "status", "scenario"} <= listed[0].keys()
    (dossier,) = mlperf("info", "--dataset", "mnist", "--format", "json").ok().json["datasets"]
    assert (dossier["license_status"], dossier["public_release_status"]) == (
        "cc-by-sa-3.0",
        "public-ok-with-attribution",
    )
    folder = min_run("resnet-fashion-train")
    report = mlperf("report", folder, "--format", "json").ok().json
    assert report == read_json(folder / "report.json")
    assert {
        "schema",
        "workload",
        "profile",
        "seed",
        "numerics",
        "performance",
        "machine",
        "datasets",
    } <= report.keys()
    assert {"metric", "value", "target", "passed"} <= report["quality"].keys()
    assert report["data_mode"] == "micro-shard"


def test_missing_data_is_an_error_and_never_synthetic(tmp_path):
    closed = {
        "XDG_CACHE_HOME": tmp_path,
        "HTTPS_PROXY": "http://127.0.0.1:9",
        "https_proxy": None,
        "NO_PROXY": None,
    }
    answer = mlperf("run", "-w", "dlrm-movielens-train", "--profile", "max", cwd=tmp_path, env=closed)
    assert (answer.code, "DIR/movielens-100k/u.data" in answer.err) == (3, True)
    assert not list(tmp_path.rglob("report.json"))
