"""Write docs/workloads.md and the JSON Schemas from the registry and the models. `--check` only compares."""

import json
import sys
from collections.abc import Iterator

from mlperf_harness.formats.base import Model
from mlperf_harness.formats.datasets import DatasetsFile
from mlperf_harness.formats.report import NOTICE, Report
from mlperf_harness.formats.workloads import Workload, WorkloadsFile
from mlperf_harness.host.home import bundled_dir
from mlperf_harness.registry.evidence import verified_baseline
from mlperf_harness.registry.load import Registry, load_registry
from mlperf_harness.registry.plans import dataset_names
from mlperf_harness.results.render.markdown import escape, table
from mlperf_harness.results.render.numbers import number

INTRODUCTION = """\
# Workloads

`make docs` writes this page from `registry/`. `mlperf info -w ID` gives a workload's whole entry.

`min` checks a setup in seconds, on bundled data. `max` is the benchmark, and its checks are the ones
below. `pro` is a [sweep](sweeps.md). Each baseline is computed from signed reference runs, as
[rules.md](rules.md) describes. Times are in [performance.md](performance.md).
"""


def checks(workload: Workload) -> Iterator[str]:
    target, bounds = workload.quality_target, workload.profiles["max"].bounds
    if target and target.metric and target.value is not None:
        metric = workload.metrics[target.metric]
        side = "at least" if metric.better == "higher" else "at most"
        yield f"{target.metric} {side} {target.value:g} (tolerance {metric.tolerance:g})"
    for name, metric in workload.metrics.items():
        bound = bounds.get(name, metric)
        yield from (
            f"{name} {key.replace('_', ' ')} {value:g}"
            for key in ("at_least", "at_most")
            if (value := getattr(bound, key)) is not None
        )


def section(registry: Registry, name: str, workload: Workload) -> str:
    data = {p: dataset_names(workload, workload.profiles[p]) for p in workload.profiles if p != "pro"}
    facts = [
        (
            "Data",
            "; ".join(
                f"{p}: {', '.join(data[p]) or 'no dataset'} ({workload.profiles[p].data_mode})" for p in data
            ),
        )
    ]
    facts += [("Weights from", workload.shared_checkpoint.workload)] if workload.shared_checkpoint else []
    facts += [("Checks", "; ".join(checks(workload)))]
    facts += [
        (
            "Measures",
            ", ".join(key for key, metric in workload.metrics.items() if metric.kind == "performance"),
        )
    ]
    if baseline := verified_baseline(registry, name):
        spread = f"{number(min(baseline.values))} to {number(max(baseline.values))}"
        facts += [
            (
                "Baseline",
                f"{number(baseline.value)}, the {baseline.aggregation} of {len(baseline.seeds)} seeds ({spread})",
            )
        ]
    facts += [("Sweeps", ", ".join(workload.profiles["pro"].axes))] if "pro" in workload.profiles else []
    lines = "".join(f"- **{label}:** {escape(value)}\n" for label, value in facts if value)
    return f"## {name}\n\n{escape(workload.public.rationale)}\n\n{lines}"


def workloads_page(registry: Registry) -> str:
    workloads, datasets = registry.workloads.items(), registry.datasets.items()
    overview = [[name, w.suite, w.public.status, w.scenario, w.title] for name, w in workloads]
    terms = [[name, d.title, d.license_status, d.public_release_status] for name, d in datasets]
    parts = [INTRODUCTION, table(["Workload", "Suite", "Status", "Scenario", "What"], overview)]
    parts += [section(registry, name, workload) for name, workload in workloads]
    parts += [
        "## Datasets and models\n",
        "`mlperf info --dataset ID` gives the dossier, with its attribution.\n",
    ]
    return "\n".join(
        [*parts, table(["Id", "What", "Licence status", "Release status"], terms), f"{NOTICE}\n"]
    )


def schema(model: type[Model]) -> str:
    return (
        json.dumps(
            {"$schema": "https://json-schema.org/draft/2020-12/schema", **model.model_json_schema()}, indent=1
        )
        + "\n"
    )


def main() -> int:
    pages = {"workloads.md": workloads_page(load_registry()), "schemas/report.json": schema(Report)}
    pages |= {"schemas/workloads.json": schema(WorkloadsFile), "schemas/datasets.json": schema(DatasetsFile)}
    paths = {bundled_dir() / "docs" / name: text for name, text in pages.items()}
    stale = [path for path, text in paths.items() if not path.exists() or path.read_text() != text]
    for path in stale:
        if "--check" in sys.argv:
            print(f"{path.name} is out of date. Run `make docs`.")
        else:
            path.parent.mkdir(exist_ok=True)
            path.write_text(paths[path])
    return int(bool(stale) and "--check" in sys.argv)


if __name__ == "__main__":
    sys.exit(main())
