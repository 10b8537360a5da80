"""One function for each verb of the command line. Each is loaded on first use, so that commands start fast."""

from importlib import import_module
from typing import TYPE_CHECKING

MODULES = {
    "audit": "audits.command",
    "build": "preparation",
    "cache_list": "upkeep.cache",
    "cache_prune": "upkeep.cache",
    "cache_verify": "upkeep.cache",
    "compare": "reproduction.command",
    "doctor": "upkeep.doctor",
    "fetch": "preparation",
    "grade": "grades.command",
    "info": "descriptions",
    "init": "upkeep.init",
    "key_cluster": "upkeep.keys",
    "key_show": "upkeep.keys",
    "key_trust": "upkeep.keys",
    "list_workloads": "listing",
    "lock": "locking",
    "package": "packages.command",
    "reference": "references",
    "report": "reports",
    "reproduce": "reproduction.command",
    "run": "runs",
    "seal": "sealing.command",
    "shell": "review.entering",
    "storage_check": "storage",
    "storage_size": "storage",
    "unpack": "review.unpacking",
    "validate": "validation.command",
    "verify": "verification",
}
"""Where each function is. Type checkers read the imports below, and a test keeps the two alike."""

if TYPE_CHECKING:
    from mlperf_harness.commands.audits.command import audit as audit
    from mlperf_harness.commands.descriptions import info as info
    from mlperf_harness.commands.grades.command import grade as grade
    from mlperf_harness.commands.listing import list_workloads as list_workloads
    from mlperf_harness.commands.locking import lock as lock
    from mlperf_harness.commands.packages.command import package as package
    from mlperf_harness.commands.preparation import build as build
    from mlperf_harness.commands.preparation import fetch as fetch
    from mlperf_harness.commands.references import reference as reference
    from mlperf_harness.commands.reports import report as report
    from mlperf_harness.commands.reproduction.command import compare as compare
    from mlperf_harness.commands.reproduction.command import reproduce as reproduce
    from mlperf_harness.commands.review.entering import shell as shell
    from mlperf_harness.commands.review.unpacking import unpack as unpack
    from mlperf_harness.commands.runs import run as run
    from mlperf_harness.commands.sealing.command import seal as seal
    from mlperf_harness.commands.storage import storage_check as storage_check
    from mlperf_harness.commands.storage import storage_size as storage_size
    from mlperf_harness.commands.upkeep.cache import cache_list as cache_list
    from mlperf_harness.commands.upkeep.cache import cache_prune as cache_prune
    from mlperf_harness.commands.upkeep.cache import cache_verify as cache_verify
    from mlperf_harness.commands.upkeep.doctor import doctor as doctor
    from mlperf_harness.commands.upkeep.init import init as init
    from mlperf_harness.commands.upkeep.keys import key_cluster as key_cluster
    from mlperf_harness.commands.upkeep.keys import key_show as key_show
    from mlperf_harness.commands.upkeep.keys import key_trust as key_trust
    from mlperf_harness.commands.validation.command import validate as validate
    from mlperf_harness.commands.verification import verify as verify
else:

    def __getattr__(name):
        if name not in MODULES:
            raise AttributeError(f"mlperf_harness has no function named {name!r}")
        return getattr(import_module(f"{__name__}.{MODULES[name]}"), name)
