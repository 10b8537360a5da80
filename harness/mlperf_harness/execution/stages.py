"""See a recipe's stages through, round by round, and gather their outputs into one run.

Where an instance executes is the runner's business, and which earlier ones stand in for it is the store's.
"""

import datetime
from collections import Counter, deque
from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from mlperf_harness.execution.data import fetch_dataset, with_copies
from mlperf_harness.execution.reuse import StageStore
from mlperf_harness.execution.segments import SharedStates, keeping_first, refuse_links
from mlperf_harness.formats.base import relative_path
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.machine import Host
from mlperf_harness.formats.report import DatasetRecord, Observation, StageRecord
from mlperf_harness.formats.stages import UNDECLARED, Instance
from mlperf_harness.host.console import say
from mlperf_harness.host.fetch import Origins
from mlperf_harness.host.files import list_tree
from mlperf_harness.host.hashing import sha256_file
from mlperf_harness.host.scratch import keep_if_killed, remove_tree
from mlperf_harness.registry.stages import output_writers
from mlperf_harness.results.output_dir import fresh_name
from mlperf_harness.results.plan import Plan, write_recipe
from mlperf_harness.trust.runs import matching
from mlperf_harness.trust.stages import Chain, leading_image, missing_outputs, stage_recipe, undeclared_name


@dataclass(frozen=True, eq=False)
class Task:
    """One instance that is ready to run."""

    instance: Instance
    stage_plan: Plan
    """What it shares with the other instances of its stage, which is enough to build its image."""
    plan: Callable[[], Plan]
    outputs: Path
    """The empty folder for all that it writes, whether or not it succeeds."""
    logs: Path
    is_timed: bool


Runner = Callable[[deque[Task]], Generator[tuple[Task, Observation | CheckError], None, None]]
"""Takes tasks off a queue until it is empty, and yields each as it ends.

No task there needs another, and either all are timed or none is.
"""


def execute_stages(
    plan: Plan, runner: Runner, mirrors: tuple[str, ...], work: Path, store: StageStore | None = None
) -> Observation:
    """Fill `work` as `execute` does. Without a store, every instance runs and none is kept for later."""
    recipe, run = plan.recipe, work / "run"
    started = datetime.datetime.now(datetime.UTC)
    write_recipe(plan, run / "recipe")
    for folder in ("outputs", "logs"):
        (run / folder).mkdir()
    keep_if_killed(work, fresh_name(recipe.workload, recipe.profile), "run/logs", "run/outputs")
    gathering = _Gathering(
        replace(plan, files={name: run / "recipe" / name for name in plan.files}), run, store
    )
    timed = gathering.chain.timed
    for ready in gathering.chain.rounds():
        gathering.complete([one for one in ready if one.name not in timed], runner)
        gathering.complete([one for one in ready if one.name in timed], runner)
    gathering.say_resumed()
    seen = [gathering.seen[instance.name] for instance in gathering.chain.to_run]
    fresh_first = sorted(seen, key=_is_reused)
    hosts = _hosts(fresh_first)
    steps = tuple(one.steps[0].replace(host=hosts[one.host.id].id) for one in seen)
    first, *others = {host.id: host for host in hosts.values()}.values()
    return Observation(
        started=started,
        host=first,
        other_hosts=tuple(others),
        engine=fresh_first[0].engine,
        image=leading_image(recipe, steps),
        steps=steps,
        datasets=_datasets(plan, seen, mirrors, run),
    )


class _Gathering:
    """The instances that have finished so far, whose outputs lie in the run's folder."""

    def __init__(self, plan: Plan, run: Path, store: StageStore | None) -> None:
        self.chain = Chain(plan.recipe)
        self.seen: dict[str, Observation] = {}
        self._plan, self._run, self._store = plan, run, store
        self._stage_plans = {
            name: plan.of_stage(stage_recipe(plan.recipe, name)) for name in plan.recipe.stages
        }
        self._writers, self._states = output_writers(), SharedStates()
        self._resumed: dict[str, Instance] = {}
        self._files = {sha256: run / "recipe/given" / sha256 for sha256 in plan.recipe.given_digests}

    def complete(self, instances: Sequence[Instance], runner: Runner) -> None:
        """Reuse or run each of these. If one fails, those that are running still finish and are kept."""
        waiting, reused = deque[Task](), Counter[str]()
        for task in map(self._task, instances):
            if earlier := self._store and self._store.restore(
                self.chain, task.instance, task.outputs, task.logs
            ):
                self._admit(task, earlier)
                if task.instance.segment:
                    self._resumed[task.instance.whole] = task.instance
                else:
                    reused[task.instance.stage] += 1
            else:
                waiting.append(task)
        totals = Counter(instance.stage for instance in instances)
        for stage, count in reused.items():
            which = f"{count:,} of the {totals[stage]:,} instances of {stage}" if totals[stage] > 1 else stage
            say(f"{self._plan.recipe.workload}: reused {which}, whose code and inputs have not changed.")
        if waiting:
            self.say_resumed()
        failures: list[CheckError] = []
        with closing(runner(waiting)) as results:
            for task, outcome in results if waiting else ():
                try:
                    if isinstance(outcome, CheckError):
                        raise outcome
                    with keeping_first(task.instance):
                        self._admit(task, self._recorded(task, outcome))
                except CheckError as error:
                    failures.append(error)
                    waiting.clear()
        if failures:
            raise failures[0]

    def say_resumed(self) -> None:
        """One line for each chain of segments, however many of them were reused."""
        for whole, last in self._resumed.items():
            total = self._plan.recipe.stages[last.stage].segments
            say(f"{self._plan.recipe.workload}: reused {whole} up to segment {last.segment} of {total}.")
        self._resumed.clear()

    def _task(self, instance: Instance) -> Task:
        shared, outputs = (
            self._stage_plans[instance.stage],
            self._run / "outputs" / UNDECLARED / instance.name,
        )
        outputs.mkdir(parents=True)

        def plan() -> Plan:
            recipe = self.chain.instance_recipe(instance)
            given = {f"given/{sha256}": self._files[sha256] for sha256 in recipe.given_digests}
            return replace(shared, recipe=recipe, files={**shared.files, **given})

        return Task(instance, shared, plan, outputs, self._run / "logs", instance.name in self.chain.timed)

    def _recorded(self, task: Task, seen: Observation) -> Observation:
        """Hash what an instance wrote, and keep it for a later run before anything else can go wrong."""
        record = StageRecord(
            digest=self.chain.digest(task.instance),
            inputs=self.chain.inputs_digest(task.instance),
            outputs={name: sha256_file(task.outputs / name) for name in list_tree(task.outputs).files},
            image=seen.image,
            checkout=self._plan.recipe.checkout if seen.steps[0].asked_git else None,
        )
        seen = seen.replace(steps=(seen.steps[0].replace(stage=record),))
        self._states.share(task.instance, task.outputs, record.outputs)
        if self._store and not task.is_timed:
            self._store.keep(seen, task.outputs, task.logs)
        return seen

    def _admit(self, task: Task, seen: Observation) -> None:
        """Move an instance's declared outputs to their places. Its record lists all that it wrote as `outputs`."""
        instance, step, outputs = task.instance, seen.steps[0], self._run / "outputs"
        assert step.stage
        written, label = step.stage.outputs, f"{self._plan.recipe.workload}: {instance.name}"
        refuse_links(label, instance, step.links)
        if missing := missing_outputs(instance.declared(), written):
            kind = "state" if missing[0] == instance.state else "output"
            raise CheckError(
                f"{label} did not write its {kind} {missing[0]}.", _instead(missing[0], written, step.links)
            )
        own = matching(written, instance.declared())
        self._states.share(instance, task.outputs, own)
        try:
            declared = {relative_path(instance.stored(name)): sha256 for name, sha256 in own.items()}
            others = {
                relative_path(undeclared_name(instance.name, n)): written[n] for n in written if n not in own
            }
            for name in declared:
                self._writers.add(instance.name, name)
        except ValueError as error:
            raise CheckError(f"The outputs of {label} are refused: {error}.") from error
        for name, sha256 in own.items():
            target = outputs / instance.stored(name)
            target.parent.mkdir(parents=True, exist_ok=True)
            self._files[sha256] = (task.outputs / name).rename(target)
            self._states.add(instance, sha256, target)
        if not others:
            remove_tree(task.outputs)
        self.chain.record(instance.name, declared)
        record = step.stage.replace(outputs=declared, undeclared=others)
        recomputed = tuple(dict.fromkeys([*step.recomputed, *self.chain.unseen_twins(instance, declared)]))
        self.seen[instance.name] = seen.replace(steps=(step.replace(stage=record, recomputed=recomputed),))


def _instead(missing: str, written: Mapping[str, str], links: Mapping[str, str]) -> str:
    if missing in links:
        return f"That is a link to {links[missing]}, and no link is followed. Name the file itself."
    more = f" and {len(written) - 5:,} more" if len(written) > 5 else ""
    return f"It wrote {', '.join(list(written)[:5])}{more}." if written else "It wrote no file."


def _is_reused(seen: Observation) -> bool:
    return any(step.stage and step.stage.reused for step in seen.steps)


def _hosts(fresh_first: Sequence[Observation]) -> dict[str, Host]:
    """Each host by its id. An id lasts for one command, so an earlier host counts as any that equals it."""
    hosts: dict[str, Host] = {}
    by_kind: dict[Host, Host] = {}
    for seen in fresh_first:
        if seen.host.id not in hosts:
            alike = by_kind.setdefault(seen.host.replace(id="", load_at_start=0), seen.host)
            hosts[seen.host.id] = alike if _is_reused(seen) else seen.host
    return hosts


def _datasets(
    plan: Plan, seen: Sequence[Observation], mirrors: tuple[str, ...], run: Path
) -> tuple[DatasetRecord, ...]:
    """A dataset is fetched here only if no instance has its digests, or to look for copies of a folder's files."""
    known = {(file.name, file.sha256): file for one in seen for data in one.datasets for file in data.files}
    records = []
    for item in plan.recipe.inputs:
        files = tuple(known[key] for file in item.files if (key := (file.name, file.sha256)) in known)
        if item.folder or len(files) < len(item.files):
            records.append(with_copies(fetch_dataset(item, Origins(mirrors, plan.local_data)), item, run))
        else:
            records.append(DatasetRecord(id=item.id, files=files, **dict(item.dossier)))
    return tuple(records)
