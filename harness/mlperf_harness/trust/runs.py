"""A run as its signer stated it, and what can be held against it without running anything."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase

from mlperf_harness.formats.events import Event, Point
from mlperf_harness.formats.recipe import Recipe
from mlperf_harness.formats.report import Report
from mlperf_harness.trust.bounds import meets_target

_STATED_TWICE = (
    *("workload", "profile", "scenario", "seed", "threads", "numerics", "device", "data_mode", "params"),
    "execution_digest",
)


@dataclass(frozen=True)
class SignedRun:
    """The files are as they were signed. Whether they tell the truth is for `grade` and `reproduce` to find."""

    path: str
    """How findings and tables name it."""
    statement: str
    """The digest of its signed statement."""
    signer: str
    """The fingerprint of its key."""
    recipe: Recipe
    report: Report
    files: Mapping[str, str]
    """The SHA-256 of each signed file, by its name in the run folder."""
    withheld: Collection[str]
    """The outputs that its package carries only as digests."""

    @property
    def outputs(self) -> dict[str, str]:
        """The SHA-256 of each output, from the signed files and never from the report."""
        return {
            n.removeprefix("outputs/"): sha256 for n, sha256 in self.files.items() if n.startswith("outputs/")
        }


@dataclass(frozen=True)
class Pages:
    """How a run's report.csv and report.html compare with those that we draw from its report.json."""

    same_scores: bool
    same_page: bool
    shows_headline: bool


@dataclass(frozen=True)
class InspectedRun(SignedRun):
    """A signed run, with what the host read in its logs and pages."""

    events: Mapping[str, tuple[Event, ...]]
    """By step. A step whose log cannot be read is absent."""
    pages: Pages
    packages: Collection[str] = ()
    """The names in the lock of the platform that it ran on."""


def matching(outputs: Mapping[str, str], patterns: Iterable[str]) -> dict[str, str]:
    """The outputs that a pattern names, itself or as their folder. `lr[1]` also names a folder of that name."""
    folders = tuple(f"{pattern}/" for pattern in patterns)
    return {
        name: sha256
        for name, sha256 in outputs.items()
        if f"{name}/".startswith(folders) or any(fnmatchcase(f"{name}/", f"{folder}*") for folder in folders)
    }


def unwritten(outputs: Mapping[str, str], recipe: Recipe) -> list[str]:
    """A sentence for each of the recipe's deterministic outputs that is not among these."""
    absent = (pattern for pattern in recipe.deterministic if not matching(outputs, [pattern]))
    return [f"The deterministic output {pattern} was not written." for pattern in absent]


def claims(report: Report) -> Iterator[tuple[str, float | None]]:
    """Every place where a report states a metric's value."""
    yield from ((metric.name, metric.value) for metric in report.metrics)
    yield from report.performance.metrics.items()
    if report.quality.metric:
        yield report.quality.metric, report.quality.value


def pinned_files(recipe: Recipe) -> dict[str, str]:
    """The SHA-256 that the recipe names for its code, checkpoint and given outputs, by their paths below recipe/."""
    weights = recipe.checkpoint.files if recipe.checkpoint else {}
    code = {f"code/{name}": file.sha256 for name, file in recipe.code.items()}
    code |= {f"given/{sha256}": sha256 for sha256 in recipe.given_digests}
    return code | {f"upstream/outputs/{name}": sha256 for name, sha256 in weights.items()}


def contradictions(run: SignedRun) -> Iterator[str]:
    """Where the report, the recipe and the files disagree with one another."""
    report, recipe = run.report, run.recipe
    for name in _STATED_TWICE:
        if getattr(report, name) != getattr(recipe, name):
            yield f"the report's {name} is {getattr(report, name)!r}, and the recipe's is {getattr(recipe, name)!r}"
    if [step.name for step in report.steps] != recipe.step_names():
        yield "the report's steps are not the recipe's"
    if recipe.given:
        yield "it starts from the outputs of stages that its recipe does not have"
    if {m.name: m.kind for m in report.metrics} != {name: m.kind for name, m in recipe.metrics.items()}:
        yield "the report's metrics are not the recipe's"
    if recipe.locks and report.image.platform not in recipe.locks:
        yield f"the report's image is for {report.image.platform}, for which the recipe has no lock"
    used = [(data.id, {file.name: file.sha256 for file in data.files}) for data in report.datasets]
    if used != [(item.id, {file.name: file.sha256 for file in item.files}) for item in recipe.inputs]:
        yield "the report's datasets are not the recipe's"
    pinned = {f"recipe/{name}": sha256 for name, sha256 in pinned_files(recipe).items()}
    for name in sorted({name for name in run.files if name.startswith("recipe/code/")} | pinned.keys()):
        if run.files.get(name) != pinned.get(name):
            yield f"{name} is not the file that the recipe names"
    if report.deterministic_outputs != matching(run.outputs, recipe.deterministic):
        yield "the outputs are not those that the report lists"
    quality = report.quality
    if quality.passed and not meets_target(quality.value, quality.target, quality.better):
        yield f"the report says that {quality.value} meets the target of {quality.target}"


def false_page(run: InspectedRun) -> str:
    """What report.csv, report.html or a plot states falsely.

    Empty if nothing. Another version may draw a page differently, so only a score or a curve that disagrees counts
    as false.
    """
    if not run.pages.same_scores:
        return "report.csv states other scores than report.json"
    if not run.pages.shows_headline:
        return f"report.html does not show the {run.report.quality.metric} of report.json"
    events = (event for step in run.events.values() for event in step if isinstance(event, Point))
    logged = {(event.series, event.group, event.x, event.y) for event in events}
    for plot in run.report.plots:
        if (series := run.recipe.series.get(plot.name)) is None or not series.file:
            drawn = {(plot.name, line.label, x, y) for line in plot.lines for x, y in line.points}
            if not drawn <= logged:
                return f"the plot {plot.name} shows points that the run did not log"
    return ""


def source_problem(recipe: Recipe, source: SignedRun) -> str:
    """Why `source` is not the run that trained the recipe's checkpoint. Empty if it is."""
    checkpoint = recipe.checkpoint
    found = (source.statement, source.recipe.workload, source.recipe.execution_digest)
    if checkpoint is None or found != (
        checkpoint.statement,
        checkpoint.workload,
        checkpoint.execution_digest,
    ):
        return "The checkpoint's source run is not the one that the recipe names."
    if not checkpoint.files.items() <= source.outputs.items():
        return "The checkpoint is not the one that its source run wrote."
    return ""


def reuse_problem(run: SignedRun, signers: Collection[str]) -> str:
    """Why an earlier run may not stand in for a new run of its recipe. Empty if it may."""
    if run.signer not in signers:
        return f"its signer, {run.signer}, is not trusted."
    return next((f"it contradicts itself: {found}." for found in contradictions(run)), "")


def work(recipe: Recipe) -> tuple[str, str, str]:
    """A key that is equal for two recipes if a run of one is also a run of the other."""
    return recipe.workload, recipe.profile, recipe.execution_digest
