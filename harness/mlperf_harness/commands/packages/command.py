"""`package`."""

from pathlib import Path

from mlperf_harness.commands.arguments import (
    AnyPath,
    EngineName,
    Names,
    Places,
    as_path,
    listed,
    optional_path,
    verb,
)
from mlperf_harness.commands.local_registry import registry_folder
from mlperf_harness.commands.packages.package import (
    PackageOptions,
    PackageSummary,
    package_runs,
    package_storage,
)
from mlperf_harness.commands.packages.withheld import describe_withheld
from mlperf_harness.commands.sessions import open_session
from mlperf_harness.formats.workloads import ProfileName
from mlperf_harness.host.console import say
from mlperf_harness.results.find import find_results


@verb
def package(
    path: AnyPath,
    output: AnyPath | None = None,
    *,
    with_data: bool = False,
    with_image: bool = False,
    anonymous: bool = False,
    accept_unobtainable: bool = False,
    accept_names: bool = False,
    accept_credentials: Names = (),
    accept_copy: Names = (),
    withhold: Names = (),
    states: AnyPath | None = None,
    workloads: Names = (),
    profile: ProfileName | None = None,
    points: Names = (),
    edition: str | None = None,
    host_memory_limit: str | None = None,
    registry: AnyPath | None = None,
    output_dir: AnyPath = "results",
    engine: EngineName | None = None,
    mirrors: Places = (),
    key: AnyPath | None = None,
    dry_run: bool = False,
) -> PackageSummary:
    """Seal runs into one signed file that holds all that a reviewer needs to rerun them.

    A folder of MLPerf Storage results is sealed together with its findings.
    """
    session, path = open_session(registry_folder(registry), output_dir, engine, mirrors, key), as_path(path)
    options = PackageOptions(
        target=optional_path(output),
        with_data=with_data,
        with_image=with_image,
        anonymous=anonymous,
        accept_unobtainable=accept_unobtainable,
        accept_names=accept_names,
        accept_credentials=listed(accept_credentials),
        accept_copies=listed(accept_copy),
        withhold=listed(withhold),
        states=optional_path(states),
        points=listed(points),
        workloads=listed(workloads),
        profile=profile,
        dry_run=dry_run,
    )
    if _holds_storage_results(path):
        from mlperf_harness.commands.storage import storage_check
        from mlperf_harness.results.pages.check_text import tally

        check = storage_check(path, edition=edition, host_memory_limit=host_memory_limit or None)
        say(f"{check.title}: {tally(check)}. The findings are sealed with the results.")
        return package_storage(path, check, session, options)
    sealed = package_runs(find_results(path), session, options)
    for item in sealed.left_out:
        remedy = "fetches it" if item.obtainable else "must ask you"
        say(f"Left out {item.name}: {item.explanation}. A reviewer {remedy}.")
    if any(item.private for item in sealed.left_out):
        say(
            "Only a sample of private data is searched for. Other rows, or data in another form,"
            " may be in the code, logs and outputs: read them before you share the package."
        )
    for line in describe_withheld(sealed.withheld):
        say(f"Carried only by digest: {line}")
    for sweep in sealed.absent:
        say(sweep.message)
    for others in sealed.other_seeds:
        say(others.message)
    return sealed


def _holds_storage_results(path: Path) -> bool:
    return path.is_dir() and not any(path.rglob("signer.pem")) and any(path.rglob("*summary*.json"))
