"""What the verbs that run or build something share: their session, and the answer to a dry run."""

from typing import Literal

from mlperf_harness.commands.arguments import (
    AnyPath,
    EngineName,
    Places,
    as_path,
    chosen_engine,
    chosen_key,
    chosen_mirrors,
    optional_path,
)
from mlperf_harness.execution.execute import RunSettings
from mlperf_harness.execution.forecast import Forecast
from mlperf_harness.execution.session import Session
from mlperf_harness.formats.recipe import Platform
from mlperf_harness.registry.load import load_registry


class DryRun(Forecast):
    """What a command would download and use. Each verb adds what it would do, as `planned`."""

    dry_run: Literal[True] = True


def open_session(
    registry: AnyPath | None,
    output_dir: AnyPath = "results",
    engine: EngineName | None = None,
    mirrors: Places = (),
    key: AnyPath | None = None,
    platform: Platform | None = None,
    scheduler: str | None = None,
) -> Session:
    return Session(
        load_registry(optional_path(registry)),
        as_path(output_dir),
        RunSettings(chosen_engine(engine), chosen_mirrors(mirrors), platform),
        chosen_key(key),
        scheduler,
    )
