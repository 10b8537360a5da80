"""`package`: seal runs, or MLPerf Storage results, into one file."""

import filecmp
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from pydantic import JsonValue

from mlperf_harness.commands.packages import pages
from mlperf_harness.commands.packages.anonymous import anonymous_copy, giveaways, own_names
from mlperf_harness.commands.packages.contents import OmittedInput, choose_data, data_files, write_images
from mlperf_harness.commands.sweeps.axes import select_points
from mlperf_harness.execution.session import Session
from mlperf_harness.formats.base import Model
from mlperf_harness.formats.errors import CheckError, InputError
from mlperf_harness.formats.findings import Check
from mlperf_harness.formats.statement import IMAGES, RUNS, Kind, is_litter
from mlperf_harness.host.console import say
from mlperf_harness.host.files import list_tree
from mlperf_harness.host.scratch import flush, scratch
from mlperf_harness.results.bag import Content, write_bag
from mlperf_harness.results.find import ResultLocation, distinct_runs, open_result
from mlperf_harness.results.output_dir import open_output_dir, refuse_inside_result
from mlperf_harness.results.pages.check_files import as_csv, as_html
from mlperf_harness.results.pages.wording import incomparable
from mlperf_harness.results.run import Run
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
    points: Sequence[str] = ()
    workloads: Sequence[str] = ()
    profile: str | None = None
    dry_run: bool = False


class SealedRun(Model):
    name: str
    workload: str
    profile: str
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
        runs = select_points(_selected(runs, options), options.points)
        for warning in incomparable(run.recipe for run in runs):
            say(warning)
        carried, left_out = choose_data(runs, options.with_data)
        if (
            lost := [item.name for item in left_out if not item.obtainable]
        ) and not options.accept_unobtainable:
            raise CheckError(
                f"A reviewer could not obtain {', '.join(lost)}: it has no HTTPS address, and may not be passed on.",
                "Give it a `url`, or declare it `redistributable: true`, and run again. Or pass --accept-unobtainable.",
            )
        named = _named(runs)
        contents = {
            "runs": tuple(named),
            "results": tuple(
                SealedRun(
                    name=name,
                    workload=run.recipe.workload,
                    profile=run.recipe.profile,
                    passed=run.report.passed,
                )
                for name, run in named.items()
            ),
            "data": tuple(item.id for item in carried),
            "left_out": tuple(left_out),
        }
        if options.dry_run:
            return PackageSummary(dry_run=True).replace(**contents)
        work = stack.enter_context(scratch())
        key = PrivateKey.generate() if options.anonymous else session.key
        if options.anonymous:
            named = {name: anonymous_copy(run, work / name, key) for name, run in named.items()}
        payload: dict[str, Content] = {**data_files(carried, session)}
        for name, run in named.items():
            payload |= {f"{RUNS}/{name}/{file}": run.folder / file for file in list_tree(run.folder).files}
        if options.with_image and write_images(runs, session, work / "images.tar"):
            payload[IMAGES] = work / "images.tar"
        documents = {
            "README.md": pages.instructions(named, left_out),
            "ATTRIBUTION.md": pages.attribution(runs),
        }
        statements: JsonValue = {name: run.sealed.signed.digest for name, run in named.items()}
        stem = runs[0].recipe.workload if len({run.recipe.workload for run in runs}) == 1 else "results"
        sealed = _write(payload, documents, "package", key, {"runs": statements}, stem, session, options)
    return sealed.replace(**contents)


def _selected(runs: Sequence[Run], options: PackageOptions) -> list[Run]:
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
    if options.dry_run:
        return PackageSummary(dry_run=True)
    names = [name for name in tree.files if not is_litter(name) and ".git" not in name.split("/")]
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
    if options.anonymous and not options.accept_names:
        own_files = {name: content for name, content in payload.items() if name != IMAGES}
        if found := list(islice(giveaways(own_files, own_names()), 10)):
            raise CheckError(
                "\n  ".join(["The package would not be anonymous:", *found]),
                "Remove that and run the workload again, or pass --accept-names.",
            )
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
