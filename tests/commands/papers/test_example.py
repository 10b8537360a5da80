"""The real paper, by the commands of its README."""

import re
import shlex
import shutil

import jsonschema
import pytest
import yaml

from support import ROOT, mlperf, read_json

EXAMPLE = ROOT / "examples/gcn-table-2"


def test_the_published_schema_accepts_numbers_without_quotes_in_stages_and_claims():
    document = yaml.safe_load((EXAMPLE / "workloads.yaml").read_text().replace("81.5%", "0.815"))
    jsonschema.validate(document, read_json(ROOT / "docs/schemas/workloads.json"))


@pytest.mark.slow
def test_every_claim_of_the_example_holds_for_a_reviewer_with_another_key(tmp_path, mirror):
    leftovers = shutil.ignore_patterns("lockfiles", "results", "*.zip")
    folder, data = shutil.copytree(EXAMPLE, tmp_path / "clone", ignore=leftovers), {"MLPERF_MIRROR": mirror}
    for command in re.findall(r"^mlperf (.+)", (folder / "README.md").read_text(), re.MULTILINE):
        mlperf(*shlex.split(command), cwd=folder, env=data).ok()
    reviewer = data | {"XDG_CONFIG_HOME": tmp_path / "reviewer"}
    answer = mlperf("reproduce", folder / "gcn.mlperf.zip", "--format=json", cwd=tmp_path, env=reviewer)
    [result] = answer.ok().json["results"]
    assert (result["verdict"], result["original"]["trusted_as"]) == ("identical", None)
    assert [claim["status"] for claim in result["claims"]] == ["holds"] * 4
    assert [claim["rerun"] for claim in result["claims"][:2]] == pytest.approx([0.815, 0.703], abs=0.01)
