"""One function for each verb of the command line. Each is loaded on first use, so that commands start fast."""

from importlib import import_module
from typing import TYPE_CHECKING

MODULES = {
    "compare": "reproduction.command",
    "grade": "grades.command",
    "reference": "references",
    "reproduce": "reproduction.command",
    "verify": "verification",
}
"""Where each function is. Type checkers read the imports below, and a test keeps the two alike."""

if TYPE_CHECKING:
    from mlperf_harness.commands.grades.command import grade as grade
    from mlperf_harness.commands.references import reference as reference
    from mlperf_harness.commands.reproduction.command import compare as compare
    from mlperf_harness.commands.reproduction.command import reproduce as reproduce
    from mlperf_harness.commands.verification import verify as verify
else:

    def __getattr__(name):
        if name not in MODULES:
            raise AttributeError(f"mlperf_harness has no function named {name!r}")
        return getattr(import_module(f"{__name__}.{MODULES[name]}"), name)
