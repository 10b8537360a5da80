"""Where the harness keeps its cache, its keys and the files that ship with it."""

import os
from pathlib import Path

from platformdirs.unix import Unix

_APP = "mlperf-edu"


def cache_dir() -> Path:
    # The XDG variables are part of the contract, so macOS gets the Unix layout too.
    return Unix(_APP).user_cache_path.absolute()


def config_dir() -> Path:
    return Unix(_APP).user_config_path.absolute()


def bundled_dir() -> Path:
    """The folder that holds `registry/`, `images/` and `lockfiles/`: in the wheel, or the checkout."""
    package = Path(__file__).resolve().parents[1]
    return package / "bundled" if (package / "bundled").is_dir() else package.parents[1]


def default_mirrors() -> tuple[str, ...]:
    mirror = os.environ.get("MLPERF_MIRROR")
    return (mirror,) if mirror else ()
