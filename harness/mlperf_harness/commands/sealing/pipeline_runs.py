"""Learn from the runs of a draft's stages: what a stage lacked, and which results they gave."""

import posixpath
import re
from collections.abc import Iterator

from mlperf_harness.commands.sealing.metrics import find_metrics
from mlperf_harness.commands.sealing.outputs import downloaded_outputs, is_log, patterns_for, spelled
from mlperf_harness.commands.sealing.timings import Timings, has_more
from mlperf_harness.formats.measures import Metric
from mlperf_harness.formats.stages import UNDECLARED, fill
from mlperf_harness.formats.workspace import UNTIMED
from mlperf_harness.registry.dvc.pipeline import Pipeline, Stage, inside
from mlperf_harness.registry.inference.draft import Draft
from mlperf_harness.results.run import Run
from mlperf_harness.results.scoring.judge import measure
from mlperf_harness.trust.runs import matching


def widen_stage(draft: Draft, message: str, printed: str, module: str | None) -> bool:
    """Let a failed stage see what it asked for. Under DVC it saw the whole folder, whatever its `deps` said.

    `module` is the one that it could not import, if any.
    """
    if not (pipeline := draft.pipeline):
        return False
    if (old := re.search(r" read (.+?), which was sealed as code", message)) and any(
        old[1] not in stage.hidden for stage in pipeline.stages.values()
    ):
        for stage in pipeline.stages.values():
            stage.hidden.add(old[1])
        draft.guess(f"{old[1]} is an old result, since a stage rewrites it. The stages start without it.")
        return True
    named = (
        word for word in re.findall(r"[\w.-]*\w", message.removeprefix(draft.name)) if word in pipeline.stages
    )
    if (name := next(named, None)) is None:
        return False
    stage, lines = pipeline.stages[name], module or "\n".join(printed.strip().splitlines()[-3:])
    for other, source in pipeline.stages.items():
        wanted = next((output for output in source.written() if _names(lines, output)), None)
        if wanted and other not in (name, *stage.needs) and _can_need(pipeline, stage, other):
            draft.guess(f"{name} also needs {other}, because it asked for {wanted}, which its `deps` lack.")
            return True
    scripts = (file for file in sorted(stage.hidden) if file.endswith((".py", ".sh", ".r", ".R", "dvc.yaml")))
    stems = {posixpath.splitext(posixpath.basename(file))[0]: file for file in scripts}
    if wanted := next((file for stem, file in stems.items() if _names(lines, stem)), None):
        stage.hidden.remove(wanted)
        draft.guess(f"{name} also sees {wanted}, because it failed and named it.")
    return bool(wanted)


def _names(lines: str, path: str) -> bool:
    return bool(re.search(rf"(?<![\w-]){re.escape(path)}(?![\w-])", lines))


def _can_need(pipeline: Pipeline, stage: Stage, other: str) -> bool:
    """Add the need, unless it would close a cycle."""
    stage.needs.append(other)
    try:
        pipeline.check()
    except ValueError:
        stage.needs.remove(other)
    return other in stage.needs


def declare_stage_results(draft: Draft, run: Run, reads_clock: bool) -> None:
    """Make each declared output deterministic that is neither a log nor a timing, and find the metrics."""
    assert draft.pipeline
    pipeline, timings = draft.pipeline, Timings(run.report, reads_clock)
    _adopt_outputs(draft, pipeline, run)
    declared = [name for name in run.outputs if not inside(name, UNDECLARED)]
    folder = run.folder / "outputs"
    own = [name for name in declared if not (is_log(name) or timings.is_timing_file(folder / name))]
    timed = {name: pattern for name in own if (pattern := timings.pattern_for(folder / name))}
    draft.timings = {spelled(n): pattern for n, pattern in timed.items() if has_more(folder / n, pattern)}
    results = set(own) - set(timed)
    draft.deterministic = patterns_for(results, [*(run.outputs.keys() - results), *run.recipe.code])
    draft.deterministic += [UNTIMED] if draft.timings else []
    downloaded = downloaded_outputs(run) & set(declared)
    draft.withhold = patterns_for(downloaded, run.outputs.keys() - downloaded)

    listed = list(matching(dict.fromkeys(declared, ""), pipeline.metrics)) or own
    homes = {
        name: (stage, pattern)
        for stage in pipeline.stages.values()
        for name, pattern in _of_first(stage, listed)
    }
    found = find_metrics(run, homes, timings)[0]
    for stage in pipeline.stages.values():
        stage.metrics = {}
    # A performance metric would keep its stage from ever being reused.
    for name, metric in ((name, metric) for name, metric in found.items() if metric.kind == "quality"):
        if metric.file in homes:
            stage, pattern = homes[metric.file]
            if _is_in_each(stage, metric.replace(file=pattern), run):
                stage.metrics[name] = metric.replace(file=pattern)
    for name in (
        name for name in listed if name in pipeline.metrics and name.endswith((".yaml", ".yml", ".toml"))
    ):
        draft.guess(f"{name} is compared as a file. Single metrics are read only from JSON and CSV.")


def _of_first(stage: Stage, names: list[str]) -> Iterator[tuple[str, str]]:
    """Those of the files that a stage's first instance wrote, each with the name that it has in every instance."""
    for output in stage.outputs:
        own = fill(output, stage.members[0].values if stage.foreach else {})
        yield from ((name, output + name.removeprefix(own)) for name in names if inside(name, own))


def _is_in_each(stage: Stage, metric: Metric, run: Run) -> bool:
    files, raw = (fill(str(metric.file), member.values) for member in stage.members), run.raw({})
    return all(measure("found", metric.replace(file=file), raw).value is not None for file in files)


def _adopt_outputs(draft: Draft, pipeline: Pipeline, run: Run) -> None:
    """DVC lets metrics and plots stand outside any stage. The stage that wrote one gets it as an output."""
    for name, stage in pipeline.stages.items():
        prefix = f"{UNDECLARED}/{name}/"
        written = (
            []
            if stage.foreach
            else [file.removeprefix(prefix) for file in run.outputs if file.startswith(prefix)]
        )
        for path in (*pipeline.metrics, *pipeline.plots):
            if any(inside(file, path) for file in written) and not pipeline.writes(path):
                stage.outputs.append(path)
                draft.guess(f"{path} is an output of {name}, which wrote it.")
