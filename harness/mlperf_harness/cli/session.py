"""Turn shared options into the values that the library takes."""

from pathlib import Path
from typing import TYPE_CHECKING

from mlperf_harness.formats.errors import InputError
from mlperf_harness.host.home import default_mirrors

if TYPE_CHECKING:
    from mlperf_harness.execution.session import Session
    from mlperf_harness.formats.recipe import Platform


def mirrors_from(given: list[str] | None) -> tuple[str, ...]:
    mirrors = (*(given or ()), *default_mirrors())
    for mirror in mirrors:
        is_address = mirror.startswith(("http://", "https://"))
        if not is_address and not Path(mirror.removeprefix("file://")).expanduser().is_dir():
            raise InputError(f"The mirror {mirror} is neither a folder nor an HTTP address.")
    return mirrors


def open_session(
    registry: Path | None,
    output_dir: Path = Path("results"),
    engine: str = "auto",
    mirrors: list[str] | None = None,
    key: str | None = None,
    platform: "Platform | None" = None,
    scheduler: str | None = None,
) -> "Session":
    from mlperf_harness.execution.execute import RunSettings
    from mlperf_harness.execution.session import Session
    from mlperf_harness.registry.load import load_registry

    return Session(
        load_registry(registry),
        output_dir,
        RunSettings(engine, mirrors_from(mirrors), platform),
        key,
        scheduler,
    )
