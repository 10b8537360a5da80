"""The chain of a run's stages: what each instance is given, what determines it, and whether a run bears that out.

An instance runs as a recipe of one step, which holds only what its stage declares. Its digest covers all of that
recipe, so two instances with one digest did the same work, whichever run they belong to.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cached_property

from mlperf_harness.formats.base import value_digest
from mlperf_harness.formats.findings import Finding, Rule
from mlperf_harness.formats.measures import Metric
from mlperf_harness.formats.recipe import Platform, Recipe
from mlperf_harness.formats.report import ImageRecord, StageRecord, StepRecord
from mlperf_harness.formats.stages import UNDECLARED, Instance, fill, unfold
from mlperf_harness.formats.workloads import Step
from mlperf_harness.formats.workspace import UNTIMED
from mlperf_harness.trust.agreement import changed_outputs
from mlperf_harness.trust.checkpoints import TIME_TO_TARGET
from mlperf_harness.trust.names import files_named
from mlperf_harness.trust.runs import SignedRun, matching

_SUMMARY = "Each stage was given what the stages before it wrote, and the outputs are what the stages wrote."
VERIFY_STAGES, GRADE_STAGES = Rule("verify.stages", _SUMMARY), Rule("grade.stages", _SUMMARY)


class Chain:
    """A recipe's instances. Tell it what each one wrote, in order, and it says what the next is given."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe
        self.instances = unfold(recipe.stages)
        self.to_run = [self.instances[name] for name in recipe.step_names()]
        self._written: dict[str, Mapping[str, str]] = dict(recipe.part.taken) if recipe.part else {}
        self._groups: dict[int, str] = {}
        self._stages: dict[str, tuple[Recipe, str]] = {}

    def record(self, instance: str, outputs: Mapping[str, str]) -> None:
        """What a partial rerun takes on trust stays as it is, even if the instance also ran."""
        self._written.setdefault(instance, outputs)

    def inputs(self, instance: Instance) -> dict[str, str]:
        """The SHA-256 of each earlier output that an instance finds in its working copy, by its path."""
        return {
            path.removeprefix(self.instances[name].stored("")): sha256
            for group in instance.needs
            for name in group
            for path, sha256 in self._written[name].items()
        }

    def rounds(self) -> list[list[Instance]]:
        """What is to run, in rounds. Each instance needs only those of earlier rounds, and what is taken."""
        taken = self.recipe.part.taken if self.recipe.part else {}
        place, after = dict.fromkeys(taken, -1), dict[int, int]()
        found: dict[int, list[Instance]] = {}
        for instance in self.to_run:
            for group in instance.needs:
                if id(group) not in after:
                    after[id(group)] = 1 + max(place[name] for name in group)
            own = max((after[id(group)] for group in instance.needs), default=0)
            place.setdefault(instance.name, own)
            found.setdefault(own, []).append(instance)
        return [found[number] for number in sorted(found)]

    def _outputs_of(self, instances: Iterable[str]) -> dict[str, str]:
        return {path: sha256 for name in instances for path, sha256 in self._written[name].items()}

    def inputs_digest(self, instance: Instance) -> str:
        # Instances that need the same ones share a group, so a thousand of them cost as much as one.
        for group in instance.needs:
            if id(group) not in self._groups:
                self._groups[id(group)] = value_digest(self._outputs_of(group))
        return value_digest(sorted(self._groups[id(group)] for group in instance.needs))

    def _stage(self, name: str) -> tuple[Recipe, str]:
        if name not in self._stages:
            recipe = stage_recipe(self.recipe, name)
            self._stages[name] = recipe, recipe.execution_digest
        return self._stages[name]

    def digest(self, instance: Instance) -> str:
        """The digest of all that `instance_recipe` makes the instance's recipe from.

        Which of its files count as outputs is left out, so that mending that list costs no second run.
        """
        own = [
            instance.name,
            dict(instance.values),
            list(instance.folders),
            self.inputs_digest(instance),
            *([instance.state] if instance.state else []),
        ]
        return value_digest([self._stage(instance.stage)[1], *own])

    def instance_recipe(self, instance: Instance) -> Recipe:
        shared, values = self._stage(instance.stage)[0], instance.values
        command = tuple(fill(word, values) for word in shared.steps[0].command)
        given = self.inputs(instance)
        return shared.model_copy(
            update={
                "steps": (Step(name=instance.name, command=command),),
                "seed": int(values.get("seed", shared.seed)),
                "env": {name: fill(value, values) for name, value in shared.env.items()},
                "given": given,
                "state": instance.state,
                "folders": tuple(sorted({*shared.folders, *instance.folders})),
                "metrics": self._metrics.get(None, {}) | self._metrics.get(instance.name, {}),
            }
        )

    @cached_property
    def _metrics(self) -> dict[str | None, dict[str, Metric]]:
        """By the instance that they measure."""
        found: dict[str | None, dict[str, Metric]] = {}
        for name, metric in self.recipe.metrics.items():
            found.setdefault(metric.instance, {})[name] = metric
        return found

    def sources(self, metric: Metric) -> list[str]:
        """The instances that a metric is read from. One of the whole workload may read every log."""
        if metric.instance:
            return [metric.instance]
        if (
            metric.scorer == TIME_TO_TARGET
        ):  # its files come from the evaluation, and its time from the training
            return list(self.instances)
        files = filter(None, (metric.file, metric.against))
        return [name for file in files for name in self.writers(file)] or list(self.instances)

    def writers(self, path: str) -> list[str]:
        """The instances that declare an output at, above or inside a path. Either may hold wildcards."""
        return [name for name, instance in self.instances.items() if overlaps(instance.outputs, path)]

    @cached_property
    def timed(self) -> set[str]:
        """The instances that a performance metric measures. They run alone, and are never reused."""
        metrics = (metric for metric in self.recipe.metrics.values() if metric.kind == "performance")
        return {name for metric in metrics for name in self.sources(metric)}

    def unseen_twins(self, instance: Instance, outputs: Mapping[str, str]) -> list[str]:
        """The outputs that equal a sealed file which the instance never had, and so cannot have copied."""
        twins = {name: sha256 for name, sha256 in outputs.items() if sha256 in self._sealed}
        if not twins:
            return []
        had = {file.sha256 for file in self._stage(instance.stage)[0].code.values()}
        had.update(self.inputs(instance).values())
        return [name for name, sha256 in twins.items() if sha256 not in had]

    @cached_property
    def _sealed(self) -> set[str]:
        return {file.sha256 for file in self.recipe.code.values()}

    def may_reuse(self, instance: Instance, earlier: StageRecord, platform: Platform | None) -> bool:
        """Whether an instance that the user's own key signed stands in for this one."""
        return (
            instance.name not in self.timed
            and earlier.digest == self.digest(instance)
            and platform in (None, earlier.image.platform)
            and earlier.image.origin != "package"  # a rerun may have taken a stranger's word for that layer
            and earlier.checkout in (None, self.recipe.checkout)
        )


def overlaps(outputs: Iterable[str], path: str) -> bool:
    return any(matching({path: ""}, [output]) or matching({output: ""}, [path]) for output in outputs)


def stage_recipe(recipe: Recipe, name: str) -> Recipe:
    """What all of a stage's instances share, which is enough to build their image."""
    stage = recipe.stages[name]
    changes: dict[str, object] = {
        "stages": {},
        "part": None,
        "steps": (Step(name=name, command=stage.command),),
        "env": recipe.env | stage.env,
        "seed": 0 if "seed" in stage.foreach else recipe.seed,
        "metrics": {},
        "quality_target": None,
        "claims": {},
        "timings": {},
    }
    if stage.code is not None:
        seen = set(stage.code)
        changes["code"] = {path: file for path, file in recipe.code.items() if path in seen}
        changes["folders"] = tuple(folder for folder in recipe.folders if folder in seen)
    if stage.datasets is not None:
        changes["inputs"] = tuple(
            item for item in recipe.inputs if item.id in stage.datasets or item.downloads
        )
    if stage.locks:
        changes |= {"locks": stage.locks, "layer_format": stage.layer_format or 1, "image": None}
    return recipe.model_copy(update=changes)


def missing_outputs(outputs: Iterable[str], written: Mapping[str, str]) -> list[str]:
    return [output for output in outputs if not matching(written, [output])]


def undeclared_name(instance: str, path: str) -> str:
    return f"{UNDECLARED}/{instance}/{path}"


def untimed_copies(recipe: Recipe, written: Collection[str]) -> set[str]:
    """The outputs that the host adds, each a copy of one of these files without its timings."""
    return {f"{UNTIMED}/{name}" for pattern in recipe.timings for name in files_named(pattern, written)}


def leading_image(recipe: Recipe, steps: Iterable[StepRecord]) -> ImageRecord:
    """The image that a report names: that of the first instance in the workload's own environment, if one ran."""
    images = [(step.name.partition("/")[0], step.stage.image) for step in steps if step.stage]
    return min(images, key=lambda pair: bool(recipe.stages[pair[0]].locks))[1]


def built_images(run: SignedRun) -> list[tuple[Recipe, ImageRecord]]:
    """Each image that a run built from a lock, with the recipe that builds it."""
    staged = {step.name.partition("/")[0]: step.stage.image for step in run.report.steps if step.stage}
    used = [
        (stage_recipe(run.recipe, name), image) for name, image in staged.items() if name in run.recipe.stages
    ]
    return [(recipe, image) for recipe, image in used or [(run.recipe, run.report.image)] if not recipe.image]


def chain_faults(run: SignedRun) -> Iterator[str]:
    """Where a run's account of its stages disagrees with its recipe, its files or itself."""
    if not run.recipe.stages:
        return
    chain, files = Chain(run.recipe), run.outputs
    records = {step.name: step.stage for step in run.report.steps if step.stage}
    if list(records) != [instance.name for instance in chain.to_run]:
        yield "its report does not have one record for each instance of its stages"
        return
    unclaimed = dict(files)
    for instance in chain.to_run:
        name, record = instance.name, records[instance.name]
        if record.inputs != chain.inputs_digest(instance):
            stages = run.recipe.stages[instance.stage].needs
            earlier = (group[0] for group in instance.needs[len(stages) :])  # the segment before it
            needed = ", ".join([*stages, *earlier]) or "no stage"
            yield f"{name} was given other files than {needed} wrote"
        elif record.digest != chain.digest(instance):
            yield f"{name} ran with other code or settings than the recipe gives it"
        if missing := missing_outputs(instance.outputs, record.outputs):
            yield f"{name} did not write {missing[0]}"
        stray = changed_outputs(record.outputs, matching(record.outputs, instance.outputs))
        stray += [path for path in record.undeclared if not path.startswith(undeclared_name(name, ""))]
        yield from (f"{path} is not among the outputs of {name}" for path in stray)
        for path, sha256 in (record.outputs | record.undeclared).items():
            if unclaimed.pop(path, None) != sha256:
                yield f"{path} is not the file that {name} wrote"
        chain.record(name, record.outputs)
    copies = untimed_copies(run.recipe, files.keys() - unclaimed.keys())
    yield from (f"no stage wrote {path}" for path in unclaimed if path not in copies)
    if run.report.image != leading_image(run.recipe, run.report.steps):
        yield "its report names another image than its stages ran in"


def chain_findings(rule: Rule, run: SignedRun) -> list[Finding]:
    """One finding for a run that has stages, and none for any other."""
    if not run.recipe.stages:
        return []
    if faults := list(chain_faults(run)):
        more = f", and {len(faults) - 5:,} more" if faults[5:] else ""
        return [rule.fails(run.path, f"Its stages do not fit together: {'; '.join(faults[:5])}{more}.")]
    count = len(run.report.steps)
    return [rule.passes(run.path, f"The inputs and outputs of its {count:,} stage instances fit together.")]
