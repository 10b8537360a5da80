"""`package`: seal runs, or MLPerf Storage results, into one file."""

import filecmp
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from pydantic import JsonValue

from mlperf_harness.commands.packages import pages
from mlperf_harness.commands.packages.anonymous import anonymous_copy, refuse_commits, refuse_names
from mlperf_harness.commands.packages.contents import (
    OmittedInput,
    at_hand,
    choose_data,
    data_files,
    has_address,
    write_images,
)
from mlperf_harness.commands.packages.credentials import refuse_credentials
from mlperf_harness.commands.packages.drafts import without_drafts
from mlperf_harness.commands.packages.seeds import PARAMETER, OtherSeeds, other_seeds
from mlperf_harness.commands.packages.withheld import (
    CarriedFile,
    WithheldOutput,
    choose_withheld,
    find_copies,
    private_data,
    states_apart,
)
from mlperf_harness.commands.paperwork.crate import CRATE, crate
from mlperf_harness.commands.paperwork.credit import (
    citation_file,
    cited_names,
    refuse_sealed_citation,
    usable_citation,
)
from mlperf_harness.commands.sweeps.absent import absent_runs
from mlperf_harness.commands.sweeps.axes import select_points
from mlperf_harness.execution.session import Session
from mlperf_harness.formats.base import Model, Scalar
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.formats.findings import Check
from mlperf_harness.formats.recipe import Input
from mlperf_harness.formats.self_check import SELF_CHECK
from mlperf_harness.formats.statement import CITATION, IMAGES, PACKAGED_CITATION, RUNS, Kind, is_litter
from mlperf_harness.formats.sweep import AbsentRuns
from mlperf_harness.host.console import say
from mlperf_harness.host.files import list_tree
from mlperf_harness.host.scratch import flush, scratch
from mlperf_harness.results.bag import Content, write_bag
from mlperf_harness.results.citation import Citation
from mlperf_harness.results.find import ResultLocation, distinct_runs, open_result
from mlperf_harness.results.output_dir import open_output_dir, refuse_inside_result
from mlperf_harness.results.pages.check_files import as_csv, as_html
from mlperf_harness.results.pages.wording import incomparable
from mlperf_harness.results.recency import recency
from mlperf_harness.results.run import Run
from mlperf_harness.results.self_checks import kept_self_check
from mlperf_harness.results.states import store_states
from mlperf_harness.trust.signatures import PrivateKey

SUFFIX = ".mlperf.zip"


@dataclass(frozen=True)
class PackageOptions:
    target: Path | None = None
    with_data: bool = False
    with_image: bool = False
    anonymous: bool = False
    accept_unobtainable: bool = False
    accept_names: bool = False
    accept_credentials: Sequence[str] = ()
    accept_copies: Sequence[str] = ()
    withhold: Sequence[str] = ()
    states: Path | None = None
    points: Sequence[str] = ()
    workloads: Sequence[str] = ()
    profile: str | None = None
    dry_run: bool = False


class SealedRun(Model):
    name: str
    workload: str
    profile: str
    seed: int
    point: dict[str, Scalar]
    """Its values of its sweep's axes."""
    passed: bool


class PackageSummary(Model):
    """A dry run has no path, size, signer or statement."""

    dry_run: bool = False
    path: Path | None = None
    bytes: int | None = None
    signer: str | None = None
    statement: str | None = None
    runs: tuple[str, ...] = ()
    results: tuple[SealedRun, ...] = ()
    data: tuple[str, ...] = ()
    left_out: tuple[OmittedInput, ...] = ()
    withheld: tuple[WithheldOutput, ...] = ()
    """The outputs that it carries only as digests."""
    absent: tuple[AbsentRuns, ...] = ()
    """For each sweep of which it holds only a part, the other runs."""
    other_seeds: tuple[OtherSeeds, ...] = ()
    """The seeds at which its recipes were also run, outside those sweeps."""


def package_runs(
    found: Sequence[ResultLocation], session: Session, options: PackageOptions
) -> PackageSummary:
    folders = [result for result in found if result.location.is_dir()]  # earlier packages may lie beside them
    with ExitStack() as stack:
        opened = [stack.enter_context(open_result(result)) for result in folders or found]
        for result in opened:
            result.intact()
        if not (runs := distinct_runs(opened)):
            raise InputError("There is no run to seal there.")
        runs = select_points(without_drafts(_selected(runs, options), recency(opened)), options.points)
        for warning in incomparable(run.recipe for run in runs):
            say(warning)
        named = _named(runs)
        carried, left_out = choose_data(runs, options.with_data)
        private = private_data(runs, session.registry)
        withheld = choose_withheld(named, options.withhold, private)
        if not options.accept_unobtainable:
            _refuse_unobtainable(left_out, withheld)
        data = {} if options.dry_run else data_files(carried, session)
        files = _distinct(_run_files(named, withheld))
        copies = find_copies(files, private, withheld, options.accept_copies)
        if options.anonymous and not options.accept_names:
            refuse_commits(runs)
            refuse_sealed_citation(runs)
        cited = citation_file(opened, runs, session.registry)
        citation = None if options.anonymous else usable_citation(cited)
        credit = [CarriedFile(CITATION, cited, "")] if cited and citation else []
        names = cited_names(cited) if options.anonymous and not options.accept_names else []
        _refuse_leaks([*files, *credit], carried, session, options, names)
        apart = states_apart(named, withheld) if options.states else []
        if options.states and not apart:
            raise InputError("--states has nothing to store: no segment's state would be in the package.")
        summary = PackageSummary(
            dry_run=options.dry_run,
            runs=tuple(named),
            results=tuple(_listed(name, run) for name, run in named.items()),
            data=tuple(item.id for item in carried),
            left_out=tuple(item.replace(copies=tuple(copies.get(item.name, ()))) for item in left_out),
            withheld=(*(_with_copies(output, copies.get(output.file)) for output in withheld), *apart),
            absent=tuple(absent_runs(runs)),
            other_seeds=other_seeds(runs, distinct_runs(opened), session.output_dir),
        )
        if options.dry_run:
            return summary
        if options.states:
            store_states({one.sha256: named[one.run].folder / one.file for one in apart}, options.states)
        work = stack.enter_context(scratch())
        key = PrivateKey.generate() if options.anonymous else session.key
        if options.anonymous:
            named = {name: anonymous_copy(run, work / name, key) for name, run in named.items()}
        payload: dict[str, Content] = {**data}
        payload |= {
            f"{RUNS}/{run}/{file.name}": file.path for run, file in _run_files(named, summary.withheld)
        }
        if options.with_image and write_images(runs, session, work / "images.tar"):
            payload[IMAGES] = work / "images.tar"
        if self_check := None if runs[1:] else kept_self_check(runs[0]):
            payload[SELF_CHECK] = self_check.to_json()
        if credit:
            payload[PACKAGED_CITATION] = credit[0].path
        payload[CRATE] = crate(named, citation or Citation(), payload)
        documents = {
            "README.md": pages.instructions(
                named,
                summary.left_out,
                summary.withheld,
                (*summary.absent, *summary.other_seeds),
                self_check,
            ),
            "ATTRIBUTION.md": pages.attribution(runs),
        }
        statements: JsonValue = {name: run.sealed.signed.digest for name, run in named.items()}
        stem = runs[0].recipe.workload if len({run.recipe.workload for run in runs}) == 1 else "results"
        parameters: dict[str, JsonValue] = {"runs": statements}
        if summary.other_seeds:
            parameters[PARAMETER] = [entry.model_dump(mode="json") for entry in summary.other_seeds]
        sealed = _write(payload, documents, "package", key, parameters, stem, session, options)
    return summary.replace(
        path=sealed.path, bytes=sealed.bytes, signer=sealed.signer, statement=sealed.statement
    )


def _refuse_unobtainable(left_out: Sequence[OmittedInput], withheld: Sequence[WithheldOutput]) -> None:
    if lost := [item.name for item in left_out if not item.obtainable]:
        raise CheckError(
            f"A reviewer could not obtain {', '.join(lost)}: it has no HTTPS address, and may not be passed on.",
            "Give it a `url`, or declare it `redistributable: true`, and run again. Or pass --accept-unobtainable.",
        )
    for output in (output for output in withheld if output.needed):
        raise CheckError(
            f"A reviewer could not rerun {output.run}. It starts from the checkpoint {output.file}, which would"
            f" be withheld: {output.reason}.",
            "Do not withhold it, or pass --accept-unobtainable.",
        )


def _run_files(runs: Mapping[str, Run], withheld: Sequence[WithheldOutput]) -> list[tuple[str, CarriedFile]]:
    """What the package carries of each run. The two derived files and the signature have no signed digest."""
    omitted = {(output.run, output.file) for output in withheld}
    return [
        (name, CarriedFile(file, run.folder / file, run.sealed.files.get(file, "")))
        for name, run in runs.items()
        for file in list_tree(run.folder).files
        if (name, file) not in omitted
    ]


def _distinct(files: Sequence[tuple[str, CarriedFile]]) -> list[CarriedFile]:
    """What the runs of a sweep share is searched once. Code comes first, since a leak most often starts there."""
    distinct = {(file.name, file.sha256 or run): file for run, file in files}
    return sorted(distinct.values(), key=lambda file: not file.name.startswith("recipe/code/"))


def _refuse_leaks(
    files: Sequence[CarriedFile],
    carried: Mapping[Input, Run],
    session: Session,
    options: PackageOptions,
    cited: Sequence[str] = (),
) -> None:
    """Data that has a public address cannot give a secret away, but it can name its author."""
    own: list[tuple[str, Content]] = [(file.name, file.path) for file in files]
    public: list[tuple[str, Content]] = []
    for item, run in carried.items():
        paths = at_hand(item.files, run, session.registry)
        (public if has_address(item) else own).extend(
            (f"{item.id}/{name}", path) for name, path in paths.items()
        )
    refuse_credentials(own, options.accept_credentials)
    if options.anonymous and not options.accept_names:
        refuse_names([*own, *public], cited)


def _listed(name: str, run: Run) -> SealedRun:
    recipe, report = run.recipe, run.report
    return SealedRun(
        name=name,
        workload=recipe.workload,
        profile=recipe.profile,
        seed=recipe.seed,
        point=report.sweep.axes if report.sweep else {},
        passed=report.passed,
    )


def _with_copies(output: WithheldOutput, copies: Sequence[str] | None) -> WithheldOutput:
    return output.replace(reason=f"{output.reason}, but {copies[0]} is a copy of it") if copies else output


def _selected(runs: Sequence[Run], options: PackageOptions) -> list[Run]:
    # A part's recipe holds copies of the original's outputs, which nothing could withhold.
    if parts := [run for run in runs if run.recipe.part]:
        if not (runs := [run for run in runs if not run.recipe.part]):
            raise InputError(
                "A partial rerun is no result of its own.", "Send the reproduction's folder instead."
            )
        say(f"Left out, as partial reruns: {', '.join(run.path for run in parts)}")
    chosen = [
        run
        for run in runs
        if options.profile in (None, run.recipe.profile)
        and (not options.workloads or run.recipe.workload in options.workloads)
    ]
    absent = sorted(set(options.workloads) - {run.recipe.workload for run in chosen})
    if absent or not chosen:
        wanted = (f" of {absent[0]}" if absent else "") + (
            f" at {options.profile}" if options.profile else ""
        )
        held = dict.fromkeys(f"{run.recipe.workload} at {run.recipe.profile}" for run in runs)
        raise InputError(f"There is no run{wanted} there.", f"It holds: {', '.join(held)}.")
    return chosen


def package_storage(path: Path, check: Check, session: Session, options: PackageOptions) -> PackageSummary:
    tree = list_tree(path)
    if tree.irregular:
        raise InputError(
            f"{path / tree.irregular[0]} is a link or a special file, which a package cannot hold."
        )
    if options.withhold:
        raise InputError("--withhold takes the outputs of runs, and these are MLPerf Storage results.")
    names = [name for name in tree.files if not is_litter(name) and ".git" not in name.split("/")]
    _refuse_leaks([CarriedFile(name, path / name, "") for name in names], {}, session, options)
    if options.dry_run:
        return PackageSummary(dry_run=True)
    payload: dict[str, Content] = {f"data/storage/{name}": path / name for name in names}
    payload["data/findings.json"] = check.to_json()
    payload |= {"data/findings.csv": as_csv(check).encode(), "data/findings.html": as_html(check).encode()}
    key = PrivateKey.generate() if options.anonymous else session.key
    documents = {"README.md": pages.storage_instructions()}
    return _write(payload, documents, "storage", key, {"passed": check.passed}, "storage", session, options)


def _named(runs: Sequence[Run]) -> dict[str, Run]:
    """Names come from the content, since an author's own folder names could say who they are."""
    ordered = sorted(
        runs, key=lambda run: (run.recipe.workload, run.report.started, run.sealed.signed.digest)
    )
    return {
        f"{run.recipe.workload}-{run.recipe.profile}-{index}": run for index, run in enumerate(ordered, 1)
    }


def _write(
    payload: Mapping[str, Content],
    documents: Mapping[str, bytes],
    kind: Kind,
    key: PrivateKey,
    parameters: Mapping[str, JsonValue],
    stem: str,
    session: Session,
    options: PackageOptions,
) -> PackageSummary:
    """The package gets its name only after it has been read back and verified."""
    folder = (
        options.target.absolute().parent if options.target else open_output_dir(session.output_dir).absolute()
    )
    refuse_inside_result(folder, "--output")
    with scratch(folder) as work:
        draft = work / "package.zip"
        write_bag(draft, payload, documents, kind, key, parameters)
        flush(draft)
        with open_result(ResultLocation("The new package", draft, alone=True)) as written:
            signed = written.intact().signed
        target = folder / (options.target.name if options.target else f"{stem}-{signed.digest[7:17]}{SUFFIX}")
        if not target.exists():
            draft.rename(target)
        elif not filecmp.cmp(draft, target, shallow=False):
            raise InputError(
                f"{target} exists, and holds something else.", "Remove it, or choose another name."
            )
    return PackageSummary(
        path=target, bytes=target.stat().st_size, signer=signed.fingerprint, statement=signed.digest
    )
