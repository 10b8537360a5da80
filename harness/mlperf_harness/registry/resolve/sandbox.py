"""Lock the bubblewrap that the sandbox uses where the machine has none. `make locks` runs this."""

from mlperf_harness.containers.packages import with_layer
from mlperf_harness.formats.lock import Lock, Spec
from mlperf_harness.host.home import bundled_dir
from mlperf_harness.host.scratch import write_file
from mlperf_harness.registry.resolve.conda import solve_conda

if __name__ == "__main__":
    spec = Spec(conda=("bubblewrap",))  # it runs on the host, so it needs no sysroot
    lock = Lock(platform="linux-64", spec=spec.digest, packages=tuple(solve_conda(spec.conda, "linux-64")))
    write_file(bundled_dir() / "lockfiles/sandbox.linux-64.json", with_layer(lock, 1).to_json())
