"""Run strict mypy on images/, against the packages of the locked environment. None of them is executed."""

import subprocess
import sys
import sysconfig
import venv

from mlperf_harness.containers.packages import package_layer
from mlperf_harness.containers.unpacked import unpacked
from mlperf_harness.host.fingerprint import host_platform
from mlperf_harness.host.home import bundled_dir
from mlperf_harness.host.scratch import scratch
from mlperf_harness.registry.load import load_registry
from mlperf_harness.registry.locks import environments, fresh_locks

# The language environment holds all that the shared one does, and transformers.
registry = load_registry()
[language] = (e for e in environments(registry, list(registry.workloads)) if e.name.endswith("language.yml"))
lock = fresh_locks(registry, language)[host_platform()].lock
packages = unpacked(package_layer(lock, None)) / f"opt/env/lib/python{lock.python}/site-packages"
root = bundled_dir()
with scratch() as empty:
    # mypy asks an interpreter for its search path, so give it one that has those packages and no others.
    venv.create(empty, symlinks=True)
    site = empty / sysconfig.get_path("purelib", "venv", {"base": str(empty)})
    (site / "locked.pth").write_text(f"{packages}\n")
    options = [
        "--strict",
        "--config-file=",
        f"--cache-dir={root}/.mypy_cache/images",
        "--explicit-package-bases",
    ]
    options += [f"--python-executable={empty}/bin/python", f"--python-version={lock.python}"]
    sys.exit(subprocess.call([sys.executable, "-m", "mypy", *options, "."], cwd=root / "images"))
