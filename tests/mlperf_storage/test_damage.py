"""Random damage to a submission of all four benchmarks gives findings, and never a crash."""

import json
import random
import shutil

import pytest
import yaml

from mlperf_harness.formats.errors import InputError
from mlperf_harness.mlperf_storage.check import check_results
from mlperf_harness.mlperf_storage.table import as_csv
from mlperf_harness.results.pages.check_text import as_text
from mlperf_storage import trees

JUNK = [
    None,
    True,
    -1,
    0,
    1e308,
    10**40,
    float("nan"),
    "",
    "x\ud800",
    "0001-01-01T00:00:00+23:00",
    [],
    [[]],
    {},
    {"a": []},
]
NAMES = [
    "run",
    "datagen",
    "results",
    "training",
    "kv_cache",
    "closed",
    "code",
    "20260301_000007",
    "caf\udce9",
]


def slots(document):
    for key in list(document) if isinstance(document, dict) else range(len(document)):
        yield document, key
        if isinstance(document[key], dict | list):
            yield from slots(document[key])


def harm(root, chance):
    paths = [each for each in sorted(root.rglob("*")) if "option_" not in str(each) or chance.random() < 0.1]
    if not paths:
        return
    path = chance.choice(paths)
    if path.is_file() and path.stat().st_size > 2 and path.suffix in (".json", ".yaml"):
        document = (
            json.loads(text) if (text := path.read_text())[0] in "[{" else yaml.load(text, yaml.CSafeLoader)
        )
        for holder, key in chance.choices(list(slots(document)), k=2):
            holder[key] = chance.choice(JUNK)
        path.write_text(json.dumps(document))
    elif chance.random() < 0.5:
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    elif not (renamed := path.with_name(chance.choice(NAMES))).exists():
        path.rename(renamed)


@pytest.mark.parametrize("seed", range(3))
def test_damaged_submission_is_checked_or_refused(tmp_path, seed):
    for write in (trees.write_submission, trees.write_checkpointing, trees.write_vectors, trees.write_cache):
        write(tmp_path)
    chance, verdicts = random.Random(seed), []
    for _ in range(12):
        for _ in range(2):
            harm(tmp_path, chance)
        for path in (tmp_path, chance.choice([tmp_path, *sorted(tmp_path.rglob("*/"))])):
            try:
                check = check_results(path, "3.0")
            except InputError:
                continue
            json.loads(check.to_json(), parse_constant=pytest.fail)
            (as_text(check) + as_csv(check.results)).encode()
            assert any(finding.blocking for finding in check.for_reading()) == (not check.passed)
            verdicts.append(check.passed)
    assert False in verdicts
