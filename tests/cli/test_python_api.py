"""The functions of `mlperf_harness`: they match the commands, print nothing, and work in Jupyter."""

import ast
import errno
import inspect
import json
import logging
import os
import pkgutil
import re
import signal
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock

import pytest
import typer

import mlperf_harness as api
from commands.sweep.trainer import call, trainer
from mlperf_harness import commands
from mlperf_harness.cli.app import make_app
from support import small_registry

# How the command line shows a result is no matter for a function.
DISPLAY = {"--format", "--open", "--quiet", "--results"}
RENAMED = {"--from": "from_stages"}  # `from` is a keyword of Python


def leaves(group, words=()):
    for name, command in group.commands.items():
        yield from leaves(command, (name,)) if hasattr(command, "commands") else [((*words, name), command)]


COMMANDS = {
    "_".join(words).replace("list", "list_workloads", words == ("list",)): command
    for words, command in leaves(typer.main.get_command(make_app()))
}


def test_each_command_has_a_function_that_takes_each_of_its_options():
    assert set(COMMANDS) == set(commands.MODULES)
    for name, command in COMMANDS.items():
        taken = inspect.signature(getattr(api, name)).parameters
        options = {option for p in command.params for option in p.opts if option.startswith("--")} - DISPLAY
        keywords = {RENAMED.get(option, option[2:].replace("-", "_")) for option in options}
        assert [word for word in keywords if word not in taken and f"{word}s" not in taken] == [], name


def test_type_checkers_are_told_of_the_same_functions_that_are_loaded():
    tree = ast.parse(Path(commands.__file__).read_text())
    imports = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
    seen = {alias.asname: node.module for node in imports for alias in node.names if alias.asname}
    assert seen == {name: f"{commands.__name__}.{module}" for name, module in commands.MODULES.items()}
    assert {*commands.MODULES, "HarnessError", "InputError"} <= set(dir(api))
    submodules = {module.name for module in pkgutil.iter_modules([*api.__path__, *commands.__path__])}
    assert not submodules & set(commands.MODULES)  # importing one would replace the function of its name


def test_importing_the_package_loads_no_library():
    code = "import sys, mlperf_harness; print(*{'pydantic', 'typer', 'numpy', 'logging'} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
        == "\n"
    )


def process_state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]
    return handlers, dict(os.environ), Path.cwd()


def test_a_whole_session_prints_nothing_and_logs_its_messages(quick_registry, tmp_path, capfd, caplog):
    before, ended, results = process_state(), [], str(tmp_path / "results")
    with caplog.at_level(logging.INFO, "mlperf_harness"):
        made = api.run("probe", registry=quick_registry, output_dir=results, seed=3, on_run=ended.append)
        package = api.package(results, tmp_path / "paper.zip").path
        again = api.reproduce(package, workload="probe", output_dir=tmp_path / "review")
        assert api.verify(package).passed
        assert (
            api.grade(package, registry=quick_registry, output_dir=tmp_path / "grades").results[0].seed == 3
        )
        assert api.compare(package, again.results[0].path).results[0].verdict == "identical"
    assert (made.passed, ended, made.runs[0].report.seed) == (True, list(made.runs), 3)
    assert (again.passed, again.results[0].verdict, again.page.is_file()) == (True, "identical", True)
    assert any(message.startswith("Sealing the code of probe") for message in caplog.messages)
    assert capfd.readouterr() == ("", "")
    assert process_state() == before


def test_functions_return_what_the_commands_print(quick_registry, quick_run, quick_package):
    own = {"registry": quick_registry}
    for result, words in [
        (api.verify(quick_package), ["verify", quick_package]),
        (api.report(quick_run), ["report", quick_run]),
        (api.package(quick_run, dry_run=True), ["package", quick_run, "--dry-run"]),
        (api.key_show(), ["key", "show"]),
        (api.list_workloads(suite="vision"), ["list", "--suite", "vision"]),
        (api.info("fashion-mnist"), ["info", "fashion-mnist"]),
        (api.lock(check=True, **own), ["lock", "--check", "--registry", quick_registry]),
        (api.run(dry_run=True, **own), ["run", "--dry-run", "--registry", quick_registry]),
    ]:
        assert json.loads(result.model_dump_json()) == call(*words, "--format", "json").ok().json


def test_a_sweep_takes_values_as_well_as_text(tmp_path):
    options = {"registry": trainer(tmp_path / "registry"), "output_dir": tmp_path / "out", "dry_run": True}
    by_value = api.run(sweep={"rate": [1e-5, 1], "name": ["1.10"]}, seeds=range(2), **options)
    assert by_value == api.run(sweep=["rate=1e-5,1", 'name="1.10"'], seeds="0,1", **options)
    assert len(by_value.planned) == 4
    assert api.run(sweep={"rate": 0.1}, **options) == api.run(sweep="rate=0.1", **options)


def test_a_run_that_does_not_finish_names_the_folder_of_its_work(tmp_path, monkeypatch):
    script = "open('model.bin', 'w').write('weights')\n"
    options = {"output_dir": tmp_path / "out"}
    (crashed,) = api.run(registry=small_registry(tmp_path / "crash", script + "1 / 0"), **options).runs
    assert (crashed.unfinished / "outputs/model.bin").read_text() == "weights"
    assert crashed.model_dump(mode="json")["unfinished"] == str(crashed.unfinished)
    registry = small_registry(tmp_path / "fine", script)
    for failure in (OSError(errno.ENOSPC, "No space left on device"), api.MachineError("No room.")):
        monkeypatch.setattr("mlperf_harness.execution.jobs.publish_copy", Mock(side_effect=failure))
        with pytest.raises(api.MachineError) as raised:
            api.run(registry=registry, **options)
        kept = re.search(r"is kept in (\S+)\.", str(raised.value))[1]
        assert Path(kept, "outputs/model.bin").read_text() == "weights"


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: api.run(profile="huge"), "profile cannot be 'huge'"),
        (lambda: api.run(seed=-1), "seed cannot be -1"),
        (lambda: api.run(engine="podman"), "engine cannot be"),
        (lambda: api.run(sead=1), "unexpected keyword argument 'sead'"),
        (lambda: api.run(sweep={"threads": []}), "no values"),
        (lambda: api.verify(None), "path cannot be None"),
        (lambda: api.verify("a\0b"), "NUL"),
        (lambda: api.verify(""), "empty string is no path"),
        (lambda: api.run(seeds=3), r"seeds=range\(3\)"),
        (lambda: api.run(seeds=[-1]), "greater than or equal to 0"),
        (lambda: api.verify("absent"), "does not exist"),
        (lambda: api.compare("a", "b", max_slowdown=float("nan")), "max_slowdown cannot be"),
        (lambda: api.init(Path(__file__) / "below"), "Not a directory"),
    ],
)
def test_a_bad_argument_is_an_input_error(attempt, cause):
    with pytest.raises(api.InputError, match=cause):
        attempt()


def test_an_empty_argument_is_not_the_current_folder():
    refused = call("verify", "")
    assert (refused.code, "empty string is no path" in refused.err) == (2, True)


def test_too_many_outputs_are_refused_with_the_stated_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("mlperf_harness.formats.limits.OUTPUT_FILES", 10)
    registry = small_registry(tmp_path / "registry", "for name in range(30): open(str(name), 'w')")
    (refused,) = api.run(registry=registry, output_dir=tmp_path / "out").runs
    assert "the limit of 10 files" in refused.problems[0]


def test_functions_read_the_variables_that_commands_read(monkeypatch, tool, tmp_path):
    subprocess.run([tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    usual = api.key_show().fingerprint
    monkeypatch.setenv("MLPERF_KEY", str(tmp_path / "key"))
    assert usual != api.key_show().fingerprint == api.key_show(key=tmp_path / "key").fingerprint
    monkeypatch.setenv("MLPERF_ENGINE", "podman")
    with pytest.raises(api.InputError, match="MLPERF_ENGINE"):
        api.run(dry_run=True)
