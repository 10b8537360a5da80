"""The artifact appendix, with the headings and the check-list of cTuning's template."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from mlperf_harness.commands.packages.contents import has_address
from mlperf_harness.commands.paperwork.claims import claims_table, measured_claims
from mlperf_harness.formats.base import as_word
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.lock import Lock
from mlperf_harness.formats.recipe import Input
from mlperf_harness.formats.stages import unfold
from mlperf_harness.results.citation import Citation, Work
from mlperf_harness.results.plan import stage_lock
from mlperf_harness.results.render.latex import CHARACTER_MACRO, escape, typed
from mlperf_harness.results.render.numbers import number, seconds, size
from mlperf_harness.results.run import Run

BLANK = r"\mlperfblank"
_MOST_NAMED = 12
_WELL_KNOWN = (
    "python r-base torch pytorch tensorflow jax numpy scipy scikit-learn pandas transformers matplotlib"
)


def appendix(runs: Sequence[Run], citation: Citation, package: str = "PACKAGE.zip") -> str:
    """`runs` has one run of each workload."""
    inputs = list({item.id: item for run in runs for item in run.recipe.inputs}.values())
    data, models = ([item for item in inputs if item.dossier.kind == kind] for kind in ("dataset", "model"))
    file = shlex.quote(package)
    parts = [
        rf"% Written by `mlperf report --format appendix`. It needs booktabs. Replace each {BLANK} with your own text.",
        CHARACTER_MACRO,
        rf"\providecommand*{BLANK}[1]{{\textbf{{[To fill in: #1]}}}}",
        r"\section{Artifact Appendix}",
        r"\begingroup\sloppy",
        r"\subsection{Abstract}",
        _abstract(citation),
        r"\subsection{Artifact check-list (meta-information)}",
        r"{\small",
        _list(rf"\textbf{{{field}:}} {text}" for field, text in _check_list(runs, citation, data, models))
        + "}",
        r"\subsection{Description}",
        r"\subsubsection{How to access}",
        _address(citation.artifact) or _blank("where a reviewer gets the package"),
        r"\subsubsection{Hardware dependencies}",
        _list(map(_hardware, runs)),
        r"\subsubsection{Software dependencies}",
        _list(map(_software, runs)),
        r"\subsubsection{Data sets}",
        _list(map(_input, data))
        or "The runs declare no data beyond the files that are sealed with their code.",
        r"\subsubsection{Models}",
        _list(map(_input, models)) or "The runs declare no pretrained model.",
        r"\subsection{Installation}",
        f"Install {typed('mlperf-edu-harness')}, as the package's {typed('README.md')} describes."
        " These commands then check the machine and the package, and list what a rerun would download:",
        _commands("mlperf doctor", f"mlperf verify {file}", f"mlperf reproduce {file} --dry-run"),
        r"\subsection{Experiment workflow}",
        "Each command runs in a container that has no network.",
        _list(line for run in runs for line in _workflow(run)),
        r"\subsection{Evaluation and expected results}",
        *_evaluation(runs, file),
        r"\subsection{Experiment customization}",
        _list(map(_settings, runs)),
        _blank("what else a reader may want to change"),
        r"\subsection{Methodology}",
        "The headings follow the artifact appendix of the cTuning foundation. The measurements are those of signed"
        " runs by the authors, and nobody else has vouched for them here.",
        r"\par\endgroup",
    ]
    return "\n\n".join(parts) + "\n"


def _blank(what: str) -> str:
    return f"{BLANK}{{{what}}}"


def _list(items: Iterable[str]) -> str:
    lines = [rf"\item {item}" for item in items]
    return "\n".join([r"\begin{itemize}", *lines, r"\end{itemize}"]) if lines else ""


def _commands(*lines: str) -> str:
    return "\n".join([r"\begin{flushleft}", "\\\\\n".join(map(typed, lines)), r"\end{flushleft}"])


def _some(texts: Iterable[str], separator: str = ", ") -> str:
    distinct = list(dict.fromkeys(texts))
    more = f" and {len(distinct) - _MOST_NAMED:,} more" if distinct[_MOST_NAMED:] else ""
    return separator.join(distinct[:_MOST_NAMED]) + more


def _address(work: Work) -> str:
    return _some(map(typed, filter(None, [work.doi and f"https://doi.org/{work.doi}", work.url])))


def _abstract(citation: Citation) -> str:
    paper = citation.paper
    title = rf"\emph{{{escape(paper.title)}}}" if paper.title else _blank("the title")
    authors = ", ".join(escape(author.name) for author in paper.authors) or _blank("the authors")
    doi = f" (DOI {escape(paper.doi)})" if paper.doi else ""
    summary = escape(citation.abstract) or _blank("what the artifact contains, and which results it supports")
    return f"This artifact belongs to {title}{doi}, by {authors}.\n{summary}"


def _check_list(
    runs: Sequence[Run], citation: Citation, data: Sequence[Input], models: Sequence[Input]
) -> Iterator[tuple[str, str]]:
    def titles(items: Sequence[Input]) -> str:
        return _some(escape(item.dossier.title or item.id) for item in items) or "none declared"

    reports, doi = [run.report for run in runs], citation.artifact.doi
    yield "Algorithm", _blank("the method, if it is new")
    yield "Program", _some(escape(report.title or report.workload) for report in reports)
    yield "Model", titles(models)
    yield "Data set", titles(data)
    yield "Run-time environment", _some(f"a container for {report.image.platform}" for report in reports)
    yield "Hardware", _some(escape(host.cpu.model) for r in reports for host in r.machine.hosts) + _gpus(runs)
    yield (
        "Execution",
        _some(f"{r.threads} threads, on the {'GPU' if r.device == 'cuda' else 'CPU'}" for r in reports),
    )
    names = (escape(metric.name.partition("/")[0]) for report in reports for metric in report.metrics)
    yield "Metrics", _some(names) or "none declared"
    yield (
        "Output",
        _some(typed(name) for run in runs for name in run.recipe.deterministic) or _blank("the results"),
    )
    yield "Experiments", f"one command, {typed('mlperf reproduce')}"
    yield "How much disk space required (approximately)?", _disk(runs, [*data, *models])
    yield (
        "How much time is needed to prepare workflow (approximately)?",
        _blank("the time to download and install"),
    )
    took = escape(seconds(sum(report.performance.seconds for report in reports)))
    yield (
        "How much time is needed to complete experiments (approximately)?",
        f"{took}, the sum of the measured times of the steps in one run{' of each workload' if runs[1:] else ''}",
    )
    yield "Publicly available?", _address(citation.artifact) or _blank("yes or no")
    yield (
        "Code licenses (if publicly available)?",
        " or ".join(map(escape, citation.licenses)) or _blank("the licence"),
    )
    licenses = (
        f"{escape(i.id)}: {escape(i.dossier.license) or _blank('its licence')}" for i in (*data, *models)
    )
    yield "Data licenses (if publicly available)?", _some(licenses, "; ") or "no data is declared"
    yield (
        "Workflow automation framework used?",
        _some(escape(f"mlperf-edu-harness {r.harness}") for r in reports),
    )
    yield "Archived (provide DOI)?", escape(doi) or _blank("the DOI of the archived package")


def _gpus(runs: Sequence[Run]) -> str:
    hosts = (host for run in runs if run.report.device == "cuda" for host in run.report.machine.hosts)
    models = _some(escape(gpu.model) for host in hosts for gpu in host.accelerators)
    return f", with {models}" if models else ""


def _locks(run: Run) -> list[Lock]:
    """Those that it ran in. An existing image has none."""
    platform, found = run.report.image.platform, []
    own = (
        stage_lock(stage.locks[platform]) for stage in run.recipe.stages.values() if platform in stage.locks
    )
    for name in dict.fromkeys([f"locks/{platform}.json", *own]):
        with suppress(InputError):
            found.append(run.sealed.read(Lock, f"recipe/{name}"))
    return found


def _disk(runs: Sequence[Run], inputs: Sequence[Input]) -> str:
    packages = {
        package.sha256: package.bytes for run in runs for lock in _locks(run) for package in lock.packages
    }
    outputs = (run.folder / "outputs" / name for run in runs for name in run.outputs.keys() - run.withheld)
    amounts = {
        "packages to download": sum(packages.values()),
        "data": sum(file.bytes for item in inputs for file in item.files),
        "outputs at hand": sum(path.stat().st_size for path in outputs),
    }
    known = (f"{size(amount)} of {what}" for what, amount in amounts.items() if amount)
    return ", ".join([*known, _blank("the total, once unpacked")])


def _hardware(run: Run) -> str:
    report, peak = run.report, run.report.performance.peak_memory_bytes
    machines = _some(
        escape(
            f"{host.cpu.model} ({host.cpu.logical_cores} logical cores, {size(host.memory_bytes)} of memory)"
        )
        for host in report.machine.hosts
    )
    memory = f"Its largest step used {size(peak)} of memory." if peak else _blank("the memory that it needs")
    return f"{typed(report.workload)} ran on {machines}{_gpus([run])}. {memory}"


def _software(run: Run) -> str:
    start = f"{typed(run.recipe.workload)} ran under {escape(run.report.engine.implementation)}"
    if run.recipe.image:
        return f"{start}, in the existing image {typed(run.recipe.image)}, which mlperf cannot rebuild."
    packages = dict.fromkeys((p.name.lower(), p.version) for lock in _locks(run) for p in lock.packages)
    named = _some(
        escape(f"{n} {version}") for known in _WELL_KNOWN.split() for n, version in packages if n == known
    )
    among = f", among them {named}" if named else ""
    return f"{start}. A rerun builds its environment from {len(packages):,} packages that are pinned by hash{among}."


def _input(item: Input) -> str:
    dossier = item.dossier
    if has_address(item):
        way = "A rerun fetches it if the package lacks it, and checks its hash."
    else:
        way = "The package carries it." if dossier.may_redistribute else _blank("how a reviewer obtains it")
    source = escape(dossier.source).removesuffix(".") or _blank("its source")
    amount = size(sum(file.bytes for file in item.files))
    return f"{escape(dossier.title or item.id)} ({amount}), from {source}. {way}"


def _workflow(run: Run) -> Iterator[str]:
    recipe, times = run.recipe, {step.name: step.seconds for step in run.report.steps}
    for step in recipe.steps:
        took = escape(seconds(times.get(step.name)))
        yield f"{escape(f'{recipe.workload}, {step.name}')} ({took}): {typed(shlex.join(step.command))}"
    instances = unfold(recipe.stages).values()
    for name in dict.fromkeys(instance.stage for instance in instances):
        own, stage = [times.get(one.name, 0) for one in instances if one.stage == name], recipe.stages[name]
        facts = [f"{len(own):,} instances" if own[1:] else "", seconds(sum(own))]
        facts += [f"after {' and '.join(stage.needs)}" if stage.needs else ""]
        line = " ".join(
            word if "{" in word and " " not in word else shlex.quote(word) for word in stage.command
        )
        label = f"{recipe.workload}, {name} ({', '.join(filter(None, facts))})"
        yield f"{escape(label)}: {typed(line)}"


def _evaluation(runs: Sequence[Run], file: str) -> Iterator[str]:
    yield "This command reruns the experiments, compares the results with the sealed ones, and writes a report:"
    yield _commands(f"mlperf reproduce {file}")
    if claims := measured_claims(runs):
        yield "It judges each of the paper's claims. The authors' own run gave these values:"
        yield rf"\medskip\noindent{{\small{claims_table(claims)}}}\medskip"
    for run in runs:
        if not run.report.passed:
            yield rf"\textbf{{The run of {typed(run.recipe.workload)} did not pass.}} " + escape(
                " ".join(run.report.problems)
            )
        quality = (
            [] if run.recipe.claims else [metric for metric in run.report.metrics if metric.kind == "quality"]
        )
        values = (
            escape(f"{m.name} {number(m.value)} {m.unit}".strip() + f" (tolerance {number(m.tolerance)})")
            for m in quality
        )
        if quality:
            yield f"{typed(run.recipe.workload)} measured {_some(values)}."
    if not claims:
        yield _blank("which results of the paper these support")


def _settings(run: Run) -> str:
    recipe = run.recipe
    lists = (
        f"{escape(axis)} over {_some(map(escape, values))}"
        for stage in recipe.stages.values()
        for axis, values in stage.foreach.items()
    )
    params = _some(escape(f"{name} = {as_word(value)}") for name, value in recipe.params.items())
    varied = _some(lists, "; ")
    return (
        f"{typed(recipe.workload)} ran at the profile {recipe.profile}, with the seed {recipe.seed}"
        + (f" and {params}." if params else ".")
        + (f" Its stages vary {varied}." if varied else "")
    )
