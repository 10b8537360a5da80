"""The docs say what the product does."""

import re
import shlex
import subprocess
import sys

import jsonschema
import pytest
import typer.main

from mlperf_harness.cli.app import make_app
from mlperf_harness.host.yamlfile import read_yaml
from support import ROOT, read_json

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/**/README.md"))]


def test_the_generated_pages_and_schemas_are_current():
    assert subprocess.run([sys.executable, ROOT / "tools/generate_docs.py", "--check"]).returncode == 0


def test_the_published_schemas_accept_the_real_files(min_run):
    documents = {name: read_yaml(ROOT / f"registry/{name}.yaml").value for name in ("workloads", "datasets")}
    documents["report"] = read_json(min_run("nanogpt-decode") / "report.json")
    for name, document in documents.items():
        jsonschema.validate(document, read_json(ROOT / f"docs/schemas/{name}.json"))
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(
            {"workloads": {"a": {"comand": "x"}}}, read_json(ROOT / "docs/schemas/workloads.json")
        )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_commands_have_the_options_shown(page):
    text = page.read_text()
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", text):
        assert (page.parent / target).exists(), target
    for line in re.findall(r"(?:^|`)mlperf ([^`\n]+)", text.replace("\\\n", ""), re.MULTILINE):
        command, words = typer.main.get_command(make_app()), shlex.split(line, comments=True)
        while words and words[0] in getattr(command, "commands", {}):
            command = command.commands[words.pop(0)]
        assert command.name != "mlperf" or words[0].startswith(("-", "COMMAND")), line
        words = words[: words.index("--")] if "--" in words else words  # the rest is the user's own command
        known = {"--help", *(option for parameter in command.params for option in parameter.opts)}
        assert {word for word in words if re.fullmatch(r"--?[a-z][a-z-]*", word)} <= known, line
