"""Unpack some conda-forge programs into the cache, and print the folder to put on PATH."""

import sys

from mlperf_harness.containers.packages import package_layer
from mlperf_harness.containers.unpacked import unpacked
from mlperf_harness.formats.lock import Lock, Spec
from mlperf_harness.host.fingerprint import host_platform
from mlperf_harness.registry.resolve.conda import solve_conda

spec = Spec(conda=tuple(sys.argv[1:]))
lock = Lock(
    platform=host_platform(), spec=spec.digest, packages=tuple(solve_conda(spec.conda, host_platform()))
)
print(unpacked(package_layer(lock, None)) / "opt/env/bin")
