"""Edit a run as carefully as a forger would, and sign it with a valid key."""

from commands.reference.quick_suite import put
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.report import Report
from mlperf_harness.host.hashing import sha256_file
from mlperf_harness.results.record import sign_run
from mlperf_harness.trust.signatures import PrivateKey
from support import read_json


def forge(folder, report=None, recipe=None):
    """Change fields, then mend the digests and draw the pages again so that nothing contradicts them."""
    documents = read_json(folder / "recipe/recipe.json"), read_json(folder / "report.json")
    for document, changes in zip(documents, (recipe or {}, report or {}), strict=True):
        for item in changes.items():
            put(document, *item)
    new = Recipe.model_validate(documents[0])
    outputs = {name: sha256_file(folder / "outputs" / name) for name in documents[1]["deterministic_outputs"]}
    mended = {"execution_digest": new.execution_digest, "deterministic_outputs": outputs}
    sign_run(folder, folder.name, new, Report.model_validate(documents[1] | mended), PrivateKey.generate())
    return folder


def score(value):
    return {"quality.value": value, "metrics.0.value": value}
