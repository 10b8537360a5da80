"""`mlperf verify`."""

from mlperf_harness.cli import options as o
from mlperf_harness.cli.checks import finish_check


def verify(
    path: o.ResultPath,
    signers: o.Signers = None,
    key: o.KeyFile = None,
    output_format: o.TableFormat = "table",
) -> None:
    """Check that a result's files are the ones that a trusted key signed. Runs no workload code.

    Example: `mlperf verify results`
    """
    from mlperf_harness.host.keys import load_trust
    from mlperf_harness.results.verify import verify

    finish_check(verify(path, load_trust(signers or (), key)), output_format)
