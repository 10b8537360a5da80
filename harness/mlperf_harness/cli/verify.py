"""`mlperf verify`."""

import mlperf_harness as api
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
    finish_check(api.verify(path, signers=signers or (), key=key), output_format)
