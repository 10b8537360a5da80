"""`mlperf doctor`."""

import mlperf_harness as api
from mlperf_harness.cli import options as o
from mlperf_harness.cli.checks import finish_check
from mlperf_harness.formats.errors import MachineError


def doctor(
    registry: o.RegistryDir = None,
    engine: o.EngineName = "auto",
    key: o.KeyFile = None,
    output_format: o.Format = "table",
) -> None:
    """Check the engines, disk, memory, keys and locks, and give the remedy for each problem.

    Example: `mlperf doctor`
    """
    from mlperf_harness.commands.upkeep.doctor import MACHINE_RULES

    check = api.doctor(registry=registry, engine=engine, key=key)
    unfit = any(finding.blocking and finding.rule in MACHINE_RULES for finding in check.findings)
    finish_check(check, output_format, failure_code=MachineError.exit_code if unfit else 1)
