import pytest

from support import mlperf, run_folder


@pytest.fixture
def seal(tmp_path):
    """Run a registry's one workload, and package it."""

    def seal(registry, *options):
        results = tmp_path / "results"
        run_folder("--registry", registry, "--output-dir", results)
        return mlperf("package", results, "--output-dir", results, *options, "--format", "json")

    return seal


@pytest.fixture
def verdict(tmp_path):
    """Reproduce a package of one run."""

    def verdict(package, *options):
        answer = mlperf(
            "reproduce", package, "--output-dir", tmp_path / "rerun", *options, "--format", "json"
        )
        [result] = answer.ok().json["results"]
        return result["verdict"]

    return verdict
