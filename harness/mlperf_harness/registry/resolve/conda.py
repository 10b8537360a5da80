"""The conda-forge half of a lock."""

import json
import re
import subprocess
import sys
from collections.abc import Sequence

from packaging.utils import canonicalize_name

from mlperf_harness.containers.indexes import conda_channel
from mlperf_harness.containers.package_layer_1 import conda_info
from mlperf_harness.containers.packages import fetch_packages
from mlperf_harness.formats.errors import CheckError, MachineError
from mlperf_harness.formats.lock import Package
from mlperf_harness.formats.recipe import Platform
from mlperf_harness.host.download import shown_url
from mlperf_harness.host.home import cache_dir

GLIBC = "2.34"


def solve_conda(specs: Sequence[str], platform: Platform) -> list[Package]:
    arguments = [f"{conda_channel()}/", str(cache_dir() / "indexes/conda"), platform, *specs]
    command = [sys.executable, "-P", "-m", "mlperf_harness.registry.resolve.solver", *arguments]
    finished = subprocess.run(command, capture_output=True, text=True, check=False)
    answer = json.loads(finished.stdout or "{}")
    if answer.get("unsolvable"):
        exported = any(re.fullmatch(r"[\w.-]+=[^=*]+=[^=*]+", spec) for spec in specs)
        raise CheckError(
            f"conda-forge cannot satisfy the spec for {platform}: {answer['error'].strip()}",
            "Exact builds hold for one platform and channel: export with --from-history." if exported else "",
        )
    if "packages" not in answer:
        reason = shown_url(answer.get("error") or finished.stderr[-500:])
        raise MachineError(
            f"conda-forge's index cannot be read: {reason}", "Check the network, or set MLPERF_CONDA_CHANNEL."
        )
    return sorted((Package(**record) for record in answer["packages"]), key=lambda package: package.name)


def base_system(platform: Platform) -> tuple[str, ...]:
    """The C library, and the other libraries that manylinux wheels take for granted."""
    return f"sysroot_{platform}={GLIBC}", "libstdcxx", "libzlib"


def python_distributions(packages: Sequence[Package]) -> dict[str, str]:
    """The versions that conda packages provide, under the names that PyPI knows them by."""
    fetch_packages(packages, None)
    found = {}
    for package in packages:
        for entry in conda_info(package)["info/paths.json"]["paths"]:
            if match := re.search(
                r"site-packages/([\w.]+)-([^/-]+)[^/]*\.(dist|egg)-info(/|$)", entry["_path"]
            ):
                found[str(canonicalize_name(match[1]))] = match[2]
    return found
