"""Rerun an ML result with one command, and get the same bits or the exact reason why not.

Each command of `mlperf` is a function here, which returns the model that `--format json` prints:

    >>> import mlperf_harness as mlperf
    >>> mlperf.verify("results").passed
    True

These functions and the error types are the whole public interface. Every module below is private.
"""

from typing import TYPE_CHECKING

from mlperf_harness import commands
from mlperf_harness.formats.errors import CheckError as CheckError
from mlperf_harness.formats.errors import HarnessError as HarnessError
from mlperf_harness.formats.errors import InputError as InputError
from mlperf_harness.formats.errors import LimitError as LimitError
from mlperf_harness.formats.errors import MachineError as MachineError
from mlperf_harness.formats.errors import OfflineError as OfflineError

__version__ = "0.2.0"

if TYPE_CHECKING:
    from mlperf_harness.commands import *  # noqa: F403
else:
    __getattr__ = commands.__getattr__
    __all__ = [*commands.MODULES, *(name for name in dir() if name.endswith("Error"))]

    def __dir__():
        return [*__all__, "__version__"]
