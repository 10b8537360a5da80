"""Choose an engine."""

from mlperf_harness.engine.base import Engine
from mlperf_harness.errors import MachineError


def open_engine(name: str) -> Engine:
    """`auto` takes Docker where a daemon answers, and else the sandbox."""
    reasons = []
    if name in ("auto", "docker"):
        from mlperf_harness.engine.docker import DockerEngine

        try:
            return DockerEngine()
        except MachineError as error:
            if name == "docker":
                raise
            reasons.append(str(error))
    from mlperf_harness.engine.sandbox import SandboxEngine

    try:
        return SandboxEngine()
    except MachineError as error:
        if name == "sandbox":
            raise
        raise MachineError("\n  ".join(["No engine works here.", *reasons, str(error)])) from error
