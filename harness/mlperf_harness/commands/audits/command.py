"""`audit`."""

from mlperf_harness.commands.arguments import AnyPath, Names, listed, verb
from mlperf_harness.commands.audits import auditor
from mlperf_harness.commands.audits.model import Audit, Policy
from mlperf_harness.commands.local_registry import registry_folder
from mlperf_harness.formats.errors import InputError
from mlperf_harness.formats.workloads import PublicStatus
from mlperf_harness.registry.load import load_registry


@verb
def audit(
    workloads: Names = (),
    *,
    suite: str | None = None,
    policy: Policy = "development",
    promote_to: PublicStatus | None = None,
    registry: AnyPath | None = None,
    dry_run: bool = False,
) -> Audit:
    """Check a registry against the public rules, and list all that it breaks.

    It runs nothing and changes nothing, so `dry_run` makes no difference.
    """
    loaded, named = load_registry(registry_folder(registry, workloads, suite)), listed(workloads)
    names = loaded.select(named, suite)
    if promote_to is None:
        return auditor.audit(loaded, policy, names if named or suite else ())
    if not named or len(names) != 1:
        raise InputError("Workloads are promoted one at a time.", "Name exactly one with -w.")
    return auditor.promotion(loaded, names[0], promote_to)
