"""What each public status asks a workload to declare."""

from collections.abc import Iterator

from mlperf_harness.commands.audits.bounds import metric_field
from mlperf_harness.commands.audits.model import (
    LADDER,
    PUBLIC,
    RELEASED,
    SCORED,
    Problem,
    Requirement,
    Subject,
)
from mlperf_harness.formats.errors import HarnessError
from mlperf_harness.formats.findings import Rule
from mlperf_harness.formats.limits import GIB
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.locks import fresh_data_lock
from mlperf_harness.registry.plans import dataset_names
from mlperf_harness.results.scoring import reported
from mlperf_harness.results.scoring.judge import scorer_named

# What a course's laptop can give one run, with room left for its system and for the rest of a lab session.
_LAPTOP_SECONDS, _LAPTOP_THREADS, _LAPTOP_MEMORY_GIB, _LAPTOP_DISK_GIB = 1800, 8, 8, 32


def _experimental(subject: Subject) -> Iterator[Problem]:
    yield Problem(
        "public.status",
        "it is experimental, so it is not release-ready, and stays out of public results and presets.",
        f"See what it lacks: mlperf audit -w {subject.name} --promote-to systems-only",
        "warns",
    )


def _rationale(subject: Subject) -> Iterator[Problem]:
    if not subject.workload.public.rationale.strip():
        yield Problem("public.rationale", "it has no rationale.", "Say which systems question it teaches.")


def _budget(subject: Subject) -> Iterator[Problem]:
    for name in ("min", "max"):
        if (profile := subject.workload.profile(name)) and profile.runtime_budget_seconds is None:
            remedy = "Set `runtime_budget_seconds` to what a laptop needs."
            yield Problem(f"profiles.{name}", f"{name} has no runtime budget.", remedy)


def _laptop(subject: Subject) -> Iterator[Problem]:
    profile = subject.benchmark
    limits = profile.limits or subject.workload.limits
    place = "profiles.max.limits" if profile.limits else "limits"
    data = sum(_data_bytes(subject.registry, name) for name in subject.datasets(profile))
    disk = (limits.disk + data) / GIB
    needs = (
        ("profiles.max.runtime_budget_seconds", profile.runtime_budget_seconds or 0, _LAPTOP_SECONDS, "s"),
        ("profiles.max.threads", profile.threads, _LAPTOP_THREADS, "threads"),
        (f"{place}.memory", (limits.memory or 0) / GIB, _LAPTOP_MEMORY_GIB, "GiB of memory"),
        (f"{place}.shared_memory", limits.shared_memory / GIB, _LAPTOP_MEMORY_GIB, "GiB of shared memory"),
        (f"{place}.disk" if limits.disk > data else "datasets", disk, _LAPTOP_DISK_GIB, "GiB of disk"),
    )
    for field, asked, most, unit in needs:
        if asked > most:
            message = f"max asks for {asked:g} {unit}, and laptop scale ends at {most:g}."
            yield Problem(field, message, "Make max smaller, and keep this size for pro.")


def _data_bytes(registry: Registry, name: str) -> int:
    try:
        files = registry.datasets[name].files or fresh_data_lock(registry, name).files
    except HarnessError:  # `lock.fresh` says why
        return 0
    return sum(file.bytes for file in files)


def _backend(subject: Subject) -> Iterator[Problem]:
    if not (policy := subject.workload.backend_policy) or not policy.reference.strip():
        yield Problem("backend_policy", "it names no reference backend.", "Set `backend_policy.reference`.")


def _data_labels(subject: Subject) -> Iterator[Problem]:
    workload, stand_ins = subject.workload, _stand_ins(subject.registry)
    for name in ("min", "max", "pro"):
        if (profile := workload.profile(name)) is None:
            continue
        field, datasets = f"profiles.{name}.data_mode", dataset_names(workload, profile)
        remedy = "Set `data_mode` to real, micro-shard, tiny, synthetic, random-weights or none."
        if profile.data_mode == "unspecified":
            yield Problem(field, f"{name} does not say whether its data is real.", remedy)
        elif profile.data_mode == "real" and not (datasets or workload.shared_checkpoint):
            yield Problem(field, f"{name} is labelled real, and has no dataset.", remedy)
        elif profile.data_mode == "real" and (found := [d for d in datasets if d in stand_ins]):
            yield Problem(field, f"{name} is labelled real, and {found[0]} is {stand_ins[found[0]]}.", remedy)


def _stand_ins(registry: Registry) -> dict[str, str]:
    """Bundled, derived datasets that are the whole data of some profile which calls them no real data."""
    return {
        datasets[0]: profile.data_mode
        for workload in registry.workloads.values()
        for profile in workload.profiles.values()
        if profile.data_mode in ("micro-shard", "synthetic")
        and len(datasets := dataset_names(workload, profile)) == 1
        and (entry := registry.datasets.get(datasets[0]))
        and entry.path
        and entry.derivation
        and not workload.shared_checkpoint
    }


def _marked_check(subject: Subject) -> Iterator[Problem]:
    target, mode = subject.workload.quality_target, subject.benchmark.data_mode
    if target and mode not in ("real", "unspecified") and target.target_basis != "functional":
        yield Problem(
            "quality_target.target_basis",
            f"its target is on {mode} data, so it says nothing of quality, and is not marked so.",
            "Set `target_basis: functional`, or remove the target.",
        )


def _real_data(subject: Subject) -> Iterator[Problem]:
    if (mode := subject.benchmark.data_mode) != "real":
        yield Problem("profiles.max.data_mode", f"the data of max is {mode}.", "Run max on real data.")
    datasets = subject.datasets(subject.benchmark).values()
    if subject.status == "score-bearing" and not any(d.kind == "dataset" and d.source for d in datasets):
        yield Problem(
            "datasets", "max has no dataset with a source.", "Name one, with a `source` in its dossier."
        )


def _model(subject: Subject) -> Iterator[Problem]:
    workload = subject.workload
    has_source = workload.model and workload.model.source.strip()
    if not (has_source or workload.shared_checkpoint or subject.datasets(subject.benchmark)):
        remedy = "Set `model.source`, `shared_checkpoint` or `datasets`."
        yield Problem("model", "it names no model source, checkpoint or dataset.", remedy)


def _performance(subject: Subject) -> Iterator[Problem]:
    if not any(metric.kind == "performance" for metric in subject.workload.declared_metrics.values()):
        yield Problem("metrics", "it has no performance metric.", "Add one with `kind: performance`.")
    for name, metric in subject.workload.declared_metrics.items():
        if metric.is_timing and metric.kind != "performance":
            message = f"{name} is a timing with `kind: {metric.kind}`, which keeps it out of the spread."
            yield Problem(f"{metric_field(subject.workload, name)}.kind", message, "Set `kind: performance`.")


def _quality_target(subject: Subject) -> Iterator[Problem]:
    target = subject.workload.quality_target
    if not target or not target.metric or target.value is None:
        yield Problem("quality_target", "it has no quality metric and target.", "Set `metric` and `value`.")
    elif subject.workload.declared_metrics[target.metric].kind != "quality":
        yield Problem(
            "quality_target.metric", f"{target.metric} measures performance.", "Name a quality metric."
        )
    if target and target.target_basis != "reference_runs":
        yield Problem(
            "quality_target.target_basis",
            f"its target is {target.target_basis}, and a public score needs one from reference runs.",
            f"Run `mlperf reference -w {subject.name}`, take its target, and set `target_basis: reference_runs`.",
        )


def _gradable(subject: Subject) -> Iterator[Problem]:
    workload, target = subject.workload, subject.workload.quality_target
    if (
        target
        and target.metric
        and scorer_named(workload.declared_metrics[target.metric].scorer) in reported.SCORERS
    ):
        message = f"it states {target.metric} itself, so `grade` cannot compute it from raw outputs."
        yield Problem(
            f"metrics.{target.metric}", message, "Write predictions, and let the host score them.", "warns"
        )
    if not any(step.evaluation for step in workload.steps):
        message = "it has no evaluation step, so `grade --recompute` cannot catch forged outputs."
        yield Problem("steps", message, "Evaluate in a step of its own, with `evaluation: true`.", "warns")


REQUIREMENTS = (
    Requirement(Rule("audit.experimental", "It is not experimental."), LADDER[:1], _experimental),
    Requirement(Rule("audit.rationale", "It says what it teaches."), RELEASED, _rationale),
    Requirement(Rule("audit.budget", "min and max have a runtime budget."), RELEASED, _budget),
    Requirement(Rule("audit.laptop", "A laptop can run max."), RELEASED, _laptop),
    Requirement(Rule("audit.backend", "It has a backend policy."), RELEASED, _backend),
    Requirement(Rule("audit.data-label", "Each profile says what its data is."), RELEASED, _data_labels),
    Requirement(
        Rule("audit.marked-check", "Its target is on real data, or is marked as functional."),
        RELEASED,
        _marked_check,
        lambda subject: subject.workload.quality_target,
    ),
    Requirement(Rule("audit.real-data", "max runs on real data."), PUBLIC, _real_data),
    Requirement(Rule("audit.model", "It names a model source, a checkpoint or a dataset."), PUBLIC, _model),
    Requirement(Rule("audit.performance", "It has a performance metric."), PUBLIC, _performance),
    Requirement(
        Rule("audit.quality-target", "It has a target from reference runs."), SCORED, _quality_target
    ),
    Requirement(Rule("audit.gradable", "A grader can compute its score afresh."), SCORED, _gradable),
)
