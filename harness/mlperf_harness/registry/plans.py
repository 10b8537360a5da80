"""Make the recipe of a registry's workload at a profile, and change its settings."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from pydantic import ValidationError

from mlperf_harness.formats.base import Scalar, as_word
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.limits import CODE_BYTES, CODE_FILES, MIB
from mlperf_harness.formats.measures import Metric, QualityTarget
from mlperf_harness.formats.recipe import Input, Platform, Recipe
from mlperf_harness.formats.workloads import Device, Numerics, Profile, ProfileName, Step, Workload
from mlperf_harness.formats.workspace import Checkout
from mlperf_harness.registry.code import CodeSelection, keep_files, select_code
from mlperf_harness.registry.imports import unused_modules
from mlperf_harness.registry.load import Registry
from mlperf_harness.registry.locks import (
    REGISTRY_FILES,
    LockFile,
    environment_of,
    fresh_locks,
    pinned_input,
    wheels_dir,
)
from mlperf_harness.registry.stages import DeclaredStages, is_literal
from mlperf_harness.registry.workspace import workspace_fields
from mlperf_harness.results.plan import Plan, stage_lock
from mlperf_harness.trust.bounds import headline_metric
from mlperf_harness.trust.checkpoints import checkpoints_problem, measurable
from mlperf_harness.trust.claims import for_settings

_WITHOUT_RENV = {"RENV_ACTIVATE_PROJECT": "FALSE"}
"""The image holds an renv.lock's packages. The project's .Rprofile would hide them, and try to download renv."""


def profile_of(registry: Registry, name: str, profile: ProfileName) -> Profile:
    workload = registry.workload(name)
    if (found := workload.profile(profile)) is None:
        raise InputError(
            f"{name} has no {profile} profile.", f"Choose one with --profile: {', '.join(workload.profiles)}."
        )
    return found


def dataset_names(workload: Workload, profile: Profile) -> tuple[str, ...]:
    return workload.datasets if profile.datasets is None else profile.datasets


def workload_code(registry: Registry, name: str, datasets: Sequence[str]) -> CodeSelection:
    workload, entries = registry.workload(name), [registry.dataset(dataset) for dataset in datasets]
    excluded = {registry.lockfiles, *(registry.root / file for file in REGISTRY_FILES)}
    excluded |= {registry.path(entry.path) for entry in registry.datasets.values() if entry.path}
    # The author's own download of a dataset often lies just where the script expects it.
    roots = [registry.path(path) for path in workload.code]
    excluded |= {roots[0] / entry.at for entry in entries if entry.at and roots}
    outputs = [*workload.deterministic, *(metric.file for metric in workload.metrics.values() if metric.file)]
    outputs += [*workload.timings, *workload.withhold]
    outputs += [claim.output for claim in workload.claims.values() if claim.output]
    # Stages may declare thousands of outputs, and a path is quicker to look up than a pattern is to match.
    staged = DeclaredStages(registry, name).outputs
    places = {path: output for output in staged for path in _places(roots, output)}
    outputs += set(staged) - set(places.values())
    commands = [step.command for step in workload.steps]
    commands += [stage.command for stage in workload.stages.values()]
    commands = commands or [workload.command or ()]
    words = [
        word for words in (*commands, *(one.args for one in workload.profiles.values())) for word in words
    ]
    code = select_code(
        roots, excluded | places.keys(), outputs if workload.has_working_copy else (), " ".join(words)
    )
    code.folders.update(workload.folders)
    keep_files(code, roots[0] if roots else registry.root, workload.keep)
    stale = (output for path, output in places.items() if path.exists())
    code.left_out |= dict.fromkeys(islice(stale, 5), "declared as an output")
    for script in (registry.path(entry.prepare) for entry in entries if entry.prepare):
        if not script.is_file():
            raise InputError(f"The prepare script {script} does not exist.")
        code.sources[f"prepare/{script.name}"] = script
    if workload.only_imported:
        commands += [(name,) for name in code.sources if name.startswith("prepare/")]
        code.unused = unused_modules(code.sources, commands)
        code.sources = {name: path for name, path in code.sources.items() if name not in code.unused}
    return code


def _places(roots: Sequence[Path], output: str) -> list[Path]:
    """Where the author's folder would have an output, unless it is a pattern, or a notebook that must be sealed."""
    if not is_literal(output) or output.endswith(".ipynb"):
        return []
    return [root.parent / output for root in roots] if roots[1:] else [root / output for root in roots]


def plan_workload(registry: Registry, name: str, profile_name: ProfileName, device: Device = "cpu") -> Plan:
    """Turn a workload's entry, at one profile, into a plan.

    A workload that takes trained weights gets them afterwards, through `Plan.with_checkpoint`.
    """
    workload, profile = registry.workload(name), profile_of(registry, name, profile_name)
    declared = DeclaredStages(registry, name)
    declared.check()
    _require_scorable(registry, name)
    datasets = dataset_names(workload, profile)
    pinned = [pinned_input(registry, dataset) for dataset in datasets]
    code = workload_code(registry, name, datasets)
    _require_device(workload, name, device)
    environment = environment_of(registry, name, device)
    locks = fresh_locks(registry, environment) if environment else {}
    files = {f"code/{file}": path for file, path in code.sources.items()}
    files |= {f"locks/{platform}.json": found.path for platform, found in locks.items()}
    stage_locks = {stage: _stage_locks(registry, declared, stage, device) for stage in declared.stages}
    others = [found for own in stage_locks.values() for found in own.values()]
    files |= {stage_lock(found.lock.digest): found.path for found in others}
    for found in (*locks.values(), *others):
        files |= {
            f"wheels/{p.file}": wheels_dir(registry) / p.file
            for p in found.lock.packages
            if p.origin == "built"
        }
    uses_renv = any(found.lock.lock_file == "renv.lock" for found in (*locks.values(), *others))
    variables = _WITHOUT_RENV if uses_renv else {}
    target = workload.quality_target or (None if profile.target is None else QualityTarget())
    if target and profile_name != "max":  # no reference run stands behind another profile's target
        target = target.replace(value=profile.target, target_basis="functional")
    inputs = tuple(_placed(registry, workload, entry.input) for entry in pinned)
    folders = code.empty_folders(item.at for item in inputs if item.at) if workload.has_working_copy else ()
    only_step = (Step(name="run", command=(*workload.command, *profile.args)),) if workload.command else ()
    figures = (claim.output for claim in workload.claims.values() if claim.output)
    metrics = {
        key: metric.replace(**dict(bound)) if (bound := profile.bounds.get(key.partition("/")[0])) else metric
        for key, metric in declared.metrics().items()
    }
    try:
        recipe = Recipe(
            workload=name,
            profile=profile_name,
            locks={platform: found.lock.digest for platform, found in locks.items()},
            layer_format=max((found.lock.layer_format for found in locks.values()), default=1),
            image=workload.image,
            code=code.manifest(),
            folders=folders,
            steps=workload.steps or only_step,
            stages={
                key: declared.for_recipe(key, code.sources, folders, own) for key, own in stage_locks.items()
            },
            writable_code=workload.has_working_copy,
            **workspace_fields(registry, name, code, inputs),
            env=variables | {variable: as_word(value) for variable, value in workload.env.items()},
            params=profile.params,
            prepare_params=workload.prepare_params,
            inputs=inputs,
            seed=profile.seed,
            threads=profile.threads,
            numerics=profile.numerics or workload.numerics,
            device=device,
            limits=profile.limits or workload.limits,
            metrics=measurable(metrics, target),
            quality_target=target,
            deterministic=(
                *declared.deterministic(),
                *dict.fromkeys(f for f in figures if f not in declared.deterministic()),
            ),
            claims=workload.claims,
            claims_aside=_claims_aside(workload, profile_name),
            withhold=workload.withhold,
            series=workload.series,
            title=workload.title,
            scenario=workload.scenario,
            public=workload.public,
            data_mode=profile.data_mode,
            quality_dependency=workload.quality_dependency,
        )
    except ValidationError as error:
        raise InputError(
            f"{registry.place('workloads', name)}: {name}: {error.errors()[0]['msg']}."
        ) from error
    if stated := workload.checkout:
        recipe = recipe.replace(
            checkout=Checkout(commit=stated.commit, clean=stated.code == recipe.code_digest)
        )
    local = {sha256: path for entry in pinned for sha256, path in entry.local.items()}
    models = {model: os.path.relpath(path, registry.root) for model, path in code.models.items()}
    plan = Plan(
        recipe,
        files,
        local,
        unused_code=frozenset(code.unused),
        left_out_models=models,
        left_out=code.left_out,
    )
    return sized(plan, workload)


def _stage_locks(
    registry: Registry, declared: DeclaredStages, stage: str, device: Device
) -> dict[Platform, LockFile]:
    own = declared.own_environment(stage)
    environment = own and environment_of(registry, declared.workload.in_environment(own), device)
    return fresh_locks(registry, environment) if environment else {}


def _claims_aside(workload: Workload, profile: ProfileName) -> str:
    """A paper reports the full-size run. Another profile may be the very same, or be the only one."""
    is_other = workload.claims and workload.profile("max") not in (None, workload.profile(profile))
    return "it is about the profile max" if is_other else ""


def _require_scorable(registry: Registry, name: str) -> None:
    """A misspelled scorer should not cost an author the hours of a run."""
    from mlperf_harness.results.scoring.judge import all_scorers, scorer_named
    from mlperf_harness.results.scoring.reported import declaration_problem

    workload = registry.workload(name)
    metrics: dict[tuple[str, ...], Metric] = {
        ("metrics", key): metric for key, metric in workload.metrics.items()
    }
    for key, stage in workload.stages.items():
        metrics |= {("stages", key, "metrics", own): metric for own, metric in stage.metrics.items()}
    target = workload.quality_target
    headline = workload.metrics.get(headline_metric(workload.metrics, target) or "")
    for at, metric in metrics.items():
        problem = declaration_problem(metric) or checkpoints_problem(metric, headline)
        if not scorer_named(metric.scorer):
            problem = (
                f"there is no scorer named {metric.scorer!r}. There are: {', '.join(sorted(all_scorers()))}"
            )
        if problem:
            raise InputError(
                f"{registry.place('workloads', name, *at)}: workloads.{name}.{'.'.join(at)}: {problem}."
            )
    values = [target.value if target else None, *(profile.target for profile in workload.profiles.values())]
    if any(value is not None for value in values) and not headline_metric(workload.declared_metrics, target):
        place = registry.place("workloads", name, "quality_target")
        raise InputError(
            f"{place}: {name} has a target that nothing would be held to.", "Give it a quality metric."
        )


def _require_device(workload: Workload, name: str, device: Device) -> None:
    if device == "cuda" and workload.steps and workload.environment and not workload.cuda_environment:
        raise InputError(f"{name} does not run on a GPU: it has no `cuda_environment`.")


def _placed(registry: Registry, workload: Workload, item: Input) -> Input:
    """Local data from inside the code folder appears where it was, so that the script needs no change."""
    dataset = registry.dataset(item.id)
    if not workload.has_working_copy:
        return item
    if dataset.path and not item.at and len(workload.code) == 1:
        data, root = Path(os.path.normpath(registry.root / dataset.path)), registry.path(workload.code[0])
        item = item.replace(at=data.relative_to(root).as_posix()) if root in data.parents else item
    # What is small enough to have been sealed as code can be written to as before, once it is declared.
    is_small = bool(dataset.path) and sum(file.bytes for file in item.files) <= CODE_BYTES
    is_small &= not item.folder or item.folder.files <= CODE_FILES
    return item.replace(
        writable=bool(item.at) and (is_small if dataset.writable is None else dataset.writable)
    )


def source_profile(profile: ProfileName) -> ProfileName:
    """The profile of the run that a checkpoint must come from. `pro` builds on `max`."""
    return "max" if profile == "pro" else profile


def needed_datasets(registry: Registry, names: Sequence[str], profile: ProfileName) -> list[str]:
    """The datasets that some workloads need, with those of the workloads that they take weights from."""
    runs = [(name, profile) for name in names]
    for name, level in runs:  # which grows
        source = registry.workload(name).shared_checkpoint
        if source and (source.workload, source_profile(level)) not in runs:
            runs.append((source.workload, source_profile(level)))
    needs = (
        dataset_names(registry.workload(name), profile_of(registry, name, level)) for name, level in runs
    )
    return list(dict.fromkeys(dataset for datasets in needs for dataset in datasets))


@dataclass(frozen=True)
class Overrides:
    seed: int | None = None
    threads: int | None = None
    numerics: Numerics | None = None
    device: Device | None = None
    params: Mapping[str, Scalar] = field(default_factory=dict)

    def settings(self) -> dict[str, int | str]:
        given = {"seed": self.seed, "threads": self.threads, "numerics": self.numerics, "device": self.device}
        return {name: value for name, value in given.items() if value is not None}


def overridden(plan: Plan, overrides: Overrides, workload: Workload | None = None) -> Plan:
    for name in overrides.params.keys() - plan.recipe.params.keys():
        known = [*plan.recipe.params, "threads", "numerics", "device"]
        close = get_close_matches(name, known, 1)
        hint = f"Did you mean {close[0]}?" if close else f"It has: {', '.join(known)}."
        raise InputError(f"{plan.recipe.workload} has no parameter named {name!r}.", hint)
    try:
        changed = plan.changed(**overrides.settings(), params={**plan.recipe.params, **overrides.params})
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{problem['loc'][0]} cannot be {problem['input']!r}: {problem['msg']}.") from error
    changed = changed.changed(claims_aside=for_settings(plan.recipe, changed.recipe).claims_aside)
    return sized(changed, workload) if workload else changed


def sized(plan: Plan, workload: Workload) -> Plan:
    """Give an `outgrow_memory` workload as many files as its parameters and memory limit call for."""
    if not workload.outgrow_memory:
        return plan
    from mlperf_harness.registry.sizing import files_to_outgrow

    params, bounds = plan.recipe.params, plan.recipe.limits
    shape = [params.get(name) for name in ("record_bytes", "batch_size", "accelerators")]
    if len(numbers := [value for value in shape if type(value) is int and value > 0]) < 3:
        raise InputError(
            "`outgrow_memory` needs the params record_bytes, batch_size and accelerators, above 0."
        )
    if bounds.memory is None:
        raise InputError("`outgrow_memory` needs `limits.memory`, the size that the files must outgrow.")
    files = files_to_outgrow(bounds.memory, *numbers)
    return plan.changed(
        params=params | {"files": files}, limits=bounds.replace(disk=files * numbers[0] + 64 * MIB)
    )
