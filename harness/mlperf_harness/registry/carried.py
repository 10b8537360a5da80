"""A stored run's plan, with the data and images that its package carries."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mlperf_harness.formats.errors import HarnessError
from mlperf_harness.formats.statement import IMAGES, INPUTS, RUNS
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.locks import pinned_input
from mlperf_harness.results.plan import Plan
from mlperf_harness.results.run import Run


def rerun_plan(run: Run, registry: Registry) -> Plan:
    """A run's plan, with whatever data and images its package or the registry has at hand."""
    local: dict[str, Path] = {}
    for item in run.recipe.inputs:
        with suppress(HarnessError):  # a registry's data is a convenience here, and is checked by hash
            local |= pinned_input(registry, item.id).local
    archives: tuple[Path, ...] = ()
    if run.folder.parent.match(RUNS):
        bag = run.folder.parents[2]
        local |= {path.name: path for path in (bag / INPUTS).glob("*")}
        archives = (bag / IMAGES,) if (bag / IMAGES).is_file() else ()
    return replace(run.plan(), local_data=local, image_archives=archives)
