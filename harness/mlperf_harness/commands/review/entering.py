"""`shell`: enter the container in which a run was made."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

from mlperf_harness.commands.arguments import AnyPath, EngineName, Names, Places, verb
from mlperf_harness.commands.reproduction.guard import safe_plan
from mlperf_harness.commands.reproduction.limits import ReviewerLimits
from mlperf_harness.commands.reproduction.registries import Registries
from mlperf_harness.commands.reproduction.rerun import take_sandbox
from mlperf_harness.commands.review.opening import one_run_each
from mlperf_harness.commands.sessions import open_session
from mlperf_harness.containers.engine import Container, ContainerOutcome, Engine, Listener
from mlperf_harness.containers.terminal import RELAY, has_terminal, run_attached
from mlperf_harness.execution.execute import execute
from mlperf_harness.formats.base import Model
from mlperf_harness.formats.errors import InputError, MachineError
from mlperf_harness.formats.recipe import Platform, Recipe
from mlperf_harness.formats.workloads import Step
from mlperf_harness.host.console import say
from mlperf_harness.host.scratch import scratch
from mlperf_harness.results.plan import Plan

_NO_TIME_LIMIT = ReviewerLimits(seconds=1e8)


class ShellOutcome(Model):
    workload: str
    exit_code: int
    """The shell's or the command's own."""


@verb
def shell(
    path: AnyPath,
    command: Sequence[str] = (),
    *,
    workload: str | None = None,
    points: Names = (),
    signers: Names = (),
    digest: str | None = None,
    platform: Platform | None = None,
    trust_image: bool = False,
    registry: AnyPath | None = None,
    engine: EngineName | None = None,
    mirrors: Places = (),
) -> ShellOutcome:
    """Open a shell in a run's container, or run `command` there, with this process's input and output."""
    session = open_session(registry, engine=engine, mirrors=mirrors, platform=platform)
    with one_run_each(path, digest, signers, workload or (), points) as runs, scratch() as work:
        if runs[1:]:
            names = ", ".join(run.recipe.workload for run in runs)
            raise InputError(f"It holds runs of {names}.", "Choose one with -w.")
        recipe = runs[0].recipe
        if recipe.image:
            raise InputError(
                f"{recipe.workload} ran in an existing image, which `shell` cannot enter.",
                f"Use `docker run -it --network none {recipe.image}`, and `mlperf unpack` for the code.",
            )
        plan = safe_plan(runs[0], Registries(session.registry), _NO_TIME_LIMIT, trust_image)
        take_sandbox([plan])
        words = command or _best_shell(plan, platform or session.engine.platform)
        attached = _AttachedEngine(
            session.engine, words, _greeting(recipe) if has_terminal() and not command else ""
        )
        try:
            execute(
                _with_relay(plan),
                cast(Engine, attached),
                session.setting,
                work,
                given=runs[0].folder / "outputs",
            )
        except _ShellEndedError as ended:
            outcome = ended.outcome
    if outcome.ending != "exited":
        raise MachineError(f"The container was ended: {outcome.ending}.")
    return ShellOutcome(workload=recipe.workload, exit_code=outcome.exit_code)


def _with_relay(plan: Plan) -> Plan:
    """The recipe with one step that sees all that its steps or stages saw, and so never the held-out labels."""
    step = Step(name="shell", command=RELAY, reads=("train", "heldout"), evaluation=True)
    return plan.changed(steps=(step,), stages={}, part=None, claims={})


def _best_shell(plan: Plan, platform: Platform) -> list[str]:
    lock = plan.lock(platform)
    if lock and not any(package.name == "bash" for package in lock.packages):
        say("This image has no shell, so this is Python.")
        return ["python"]
    return ["bash", "--norc"]


def _greeting(recipe: Recipe) -> str:
    commands = [step.command for step in recipe.steps] or [stage.command for stage in recipe.stages.values()]
    return "\n".join(
        [
            f"This is the container of {recipe.workload}, as its run found it. It ran:",
            *(f"  {shlex.join(words)}" for words in commands[:10]),
            "The run's outputs are in /inputs/outputs. Nothing that you change is kept. Leave with Ctrl-D.",
        ]
    )


@dataclass
class _ShellEndedError(Exception):
    """Leaves `execute`, which would go on to judge what the shell wrote."""

    outcome: ContainerOutcome


@dataclass(frozen=True)
class _AttachedEngine:
    """The shell's container is set up by `execute`, like any step's, so the two cannot come to differ."""

    engine: Engine
    command: Sequence[str]
    greeting: str

    def __getattr__(self, name: str) -> object:
        return getattr(self.engine, name)

    def run(self, container: Container, listener: Listener) -> ContainerOutcome:
        if container.command[-len(RELAY) :] != RELAY:  # it builds the image, or prepares a dataset
            return self.engine.run(container, listener)
        if self.greeting:
            say(self.greeting)
        raise _ShellEndedError(run_attached(self.engine, container, self.command, listener))
