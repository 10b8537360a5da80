"""Execute recipes on the workers of a Dask scheduler. Scoring and signing stay with the submitter."""

from importlib.util import find_spec

from mlperf_harness.formats.errors import MachineError


def require_dask() -> None:
    if find_spec("distributed") is None:
        raise MachineError(
            "A cluster needs Dask, which is not installed.",
            "Install the harness with its `cluster` extra. In a checkout: pip install '.[cluster]'",
        )
