"""Formats can grow: what a release signed keeps its meaning, and what a later one writes is met with sense."""

import json

import pytest

from mlperf_harness.formats.base import parse_model
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.report import Report
from support import ROOT

RUN = ROOT / "tests/fixtures/0.1.0/run"
RECIPE, REPORT = (RUN / "recipe/recipe.json").read_bytes(), (RUN / "report.json").read_bytes()
LATER_FIELDS = {
    "of the recipe": lambda recipe: recipe.update(withhold=["predictions.npy"]),
    "of a dataset": lambda recipe: recipe["inputs"][0].update(writable=True),
    "of a metric": lambda recipe: next(iter(recipe["metrics"].values())).update(time_boxed=True),
}


def parse(model, document):
    return parse_model(model, json.dumps(document).encode(), "the file")


def objects(value, path=()):
    """The path to each JSON object in a document, the document itself included."""
    if isinstance(value, dict):
        yield path
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from objects(item, (*path, key))


def with_unknown_key(data, path):
    document = inner = json.loads(data)
    for key in path:
        inner = inner[key]
    inner["from_a_later_version"] = {"any": [1]}
    return document


def test_a_version_1_recipe_keeps_the_execution_digest_that_was_signed():
    recipe = parse_model(Recipe, RECIPE, "recipe.json")
    assert (recipe.version, recipe.execution_digest) == (1, json.loads(REPORT)["execution_digest"])


@pytest.mark.parametrize(("model", "data"), [(Recipe, RECIPE), (Report, REPORT)], ids=["recipe", "report"])
def test_a_version_1_document_keeps_its_bytes_when_it_is_written_again(model, data):
    assert parse_model(model, data, "the file").replace().to_json() == data


@pytest.mark.parametrize("add", LATER_FIELDS.values(), ids=LATER_FIELDS)
def test_a_version_1_recipe_with_a_later_field_is_refused(add):
    add(document := json.loads(RECIPE))
    with pytest.raises(InputError, match="fields that a recipe of version 1 cannot have"):
        parse(Recipe, document)


@pytest.mark.parametrize("add", LATER_FIELDS.values(), ids=LATER_FIELDS)
def test_a_version_2_recipe_has_another_digest_and_can_be_written_as_version_1_was(add):
    add(document := json.loads(RECIPE))
    later = parse(Recipe, document | {"schema": "mlperf-edu/recipe/2"})
    assert later.execution_digest != json.loads(REPORT)["execution_digest"]
    assert later.as_version(1).to_json() == RECIPE


@pytest.mark.parametrize(("model", "data"), [(Recipe, RECIPE), (Report, REPORT)], ids=["recipe", "report"])
def test_a_document_of_an_unknown_version_says_to_upgrade_whatever_else_it_holds(model, data):
    schema = f"mlperf-edu/{model.__name__.lower()}/99"
    with pytest.raises(InputError, match=f"has the format '{schema}'") as refusal:
        parse(model, with_unknown_key(data, ()) | {"schema": schema, "steps": "a new shape"})
    assert refusal.value.remedy == "Upgrade mlperf-edu-harness."


def test_a_recipe_refuses_an_unknown_key_at_any_depth_since_it_could_change_the_bits():
    paths = list(objects(json.loads(RECIPE)))
    assert ("inputs", 0, "files", 0) in paths
    for path in paths:
        with pytest.raises(InputError, match="from_a_later_version"):
            parse(Recipe, with_unknown_key(RECIPE, path))


def test_a_report_passes_over_an_unknown_key_at_any_depth():
    keyed_by_the_author = {("params",), ("performance", "metrics"), ("deterministic_outputs",)}
    paths = [path for path in objects(json.loads(REPORT)) if path not in keyed_by_the_author]
    assert {(), ("machine", "hosts", 0, "cpu", "caches", 0)} <= set(paths)
    for path in paths:
        assert parse(Report, with_unknown_key(REPORT, path)).to_json() == REPORT, path
