"""The limits of a rerun. An author need state none, but a stranger's code never runs without them."""

from dataclasses import dataclass

import psutil

from mlperf_harness.formats.errors import HarnessError, LimitError, MachineError
from mlperf_harness.formats.limits import GIB
from mlperf_harness.formats.report import Report
from mlperf_harness.formats.workloads import StatedLimits
from mlperf_harness.host.console import human_bytes, say

# Generous, since the reviewer's machine may be far slower, and the original's peak memory was only sampled.
_TIMES_AS_LONG, _TIMES_UNDER_EMULATION, _LEAST_SECONDS, _MOST_SECONDS = 10, 100, 600, 1e8
_TIMES_THE_MEMORY, _LEAST_MEMORY = 4, 4 * GIB
_MOST_PROCESSES = 16_384
_SHARE_OF_MEMORY = 0.9
_REMEDIES = {
    "seconds": "Raise it with --time-limit SECONDS.",
    "memory": "Raise it with --memory-limit SIZE, or use a machine with more memory.",
}


@dataclass(frozen=True)
class ReviewerLimits:
    seconds: float | None = None
    memory: int | None = None
    """These two are the reviewer's own choice, in place of any other."""
    here: bool = True
    """Whether the rerun is on this machine, whose memory then caps the limits."""
    emulated: bool = False

    def for_rerun(self, stated: StatedLimits, original: Report) -> StatedLimits:
        """Take the author's limits, and derive those that they did not state from what the original used."""
        longest = max((step.seconds for step in original.steps), default=0)
        longest *= _TIMES_UNDER_EMULATION if self.emulated else _TIMES_AS_LONG
        peak = max((step.peak_memory_bytes or 0 for step in original.steps), default=0)
        derived_memory = min(max(_LEAST_MEMORY, _TIMES_THE_MEMORY * peak), 2**50)
        limits = stated.filled(derived_memory, min(max(_LEAST_SECONDS, longest), _MOST_SECONDS))
        if self.here:
            most = int(psutil.virtual_memory().total * _SHARE_OF_MEMORY)
            if stated.memory and stated.memory > most and not self.memory:
                say(
                    f"It asks for {human_bytes(stated.memory)} of memory, and gets {human_bytes(most)} on this machine."
                )
            limits = limits.replace(
                memory=min(limits.memory or most, most),
                shared_memory=min(limits.shared_memory, most),
                processes=min(limits.processes, _MOST_PROCESSES),
            )
        return limits.replace(seconds=self.seconds or limits.seconds, memory=self.memory or limits.memory)


def whose_fault(error: HarnessError, stated: StatedLimits, given: StatedLimits) -> HarnessError:
    """Say in a rerun's error whose limit it reached.

    A limit that the author did not state says nothing against the author, so reaching one becomes a MachineError.
    """
    if not isinstance(error, LimitError):
        return error
    remedy = _REMEDIES.get(error.limit, "")
    if getattr(stated, error.limit, None) == getattr(given, error.limit, None):
        remedy = f"That limit is the author's. {remedy}".strip()
        return LimitError(error.message, remedy, error.limit, uncertain=error.uncertain)
    return MachineError(
        error.message, f"That limit was set for this rerun, and not by the author. {remedy}".strip()
    )
