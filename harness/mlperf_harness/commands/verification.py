"""`verify`."""

from mlperf_harness.commands.arguments import AnyPath, Names, as_path, chosen_key, listed, verb
from mlperf_harness.formats.findings import Check
from mlperf_harness.host.keys import load_trust
from mlperf_harness.results.verify import verify as check_signatures


@verb
def verify(path: AnyPath, *, signers: Names = (), key: AnyPath | None = None) -> Check:
    """Check that a result's files are the ones that a trusted key signed. Runs no workload code."""
    return check_signatures(as_path(path), load_trust(listed(signers), chosen_key(key)))
