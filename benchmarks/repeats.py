"""Print the table of docs/repeatability.md: whether unseeded training repeats, library by library.

    python benchmarks/repeats.py [WORKLOAD...]

The workloads are those of tests/repeatability. It needs qemu-user-static, and fetches 4 GB the first time.
"""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from measure import MLPERF
from mlperf_harness.host.scratch import scratch

REGISTRY = Path(__file__).parents[1] / "tests/repeatability"


@dataclass(frozen=True)
class Condition:
    variables: dict[str, str] = field(default_factory=dict)
    options: tuple[str, ...] = ()
    cores: int | None = None


CONDITIONS = {
    "One core": Condition(cores=1),
    "Another file system": Condition({"PLACE": "/tmp/work"}),  # a tmpfs, in both engines
    "Emulated Intel CPU": Condition({"EMULATOR": "/out/qemu -cpu Haswell"}),
    "Another seed": Condition(options=("--seed", "1")),  # shows that the comparison can fail
}


def weights(registry: Path, name: str, entry: dict[str, Any], condition: Condition) -> bytes:
    changed = entry | {"env": entry["env"] | condition.variables}
    (registry / "workloads.yaml").write_text(json.dumps({"workloads": {name: changed}}))
    cores = sorted(os.sched_getaffinity(0))[: condition.cores]
    # A daemon's containers would not inherit the choice of cores.
    options = ["--engine", "sandbox", "--format", "json", "--output-dir", str(registry.parent / "results")]
    finished = subprocess.run(
        [*MLPERF, "run", "--registry", str(registry), *options, *condition.options],
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
        capture_output=True,
        text=True,
        check=False,
    )
    if finished.returncode:
        raise SystemExit(finished.stderr)
    return Path(json.loads(finished.stdout)["runs"][0]["path"], "outputs/weights").read_bytes()


def main(names: list[str]) -> None:
    workloads = yaml.safe_load((REGISTRY / "workloads.yaml").read_text())["workloads"]
    if not (qemu := shutil.which("qemu-x86_64-static")):
        raise SystemExit("Install qemu-user-static.")
    print("| Library |", " | ".join(CONDITIONS), "|\n" + "|---" * (len(CONDITIONS) + 1) + "|", flush=True)
    with scratch() as work:
        registry = Path(shutil.copytree(REGISTRY, work / "registry"))
        shutil.copy(qemu, registry / "scripts/qemu")
        for name in names or workloads:
            first = weights(registry, name, workloads[name], Condition())
            others = (weights(registry, name, workloads[name], each) for each in CONDITIONS.values())
            print(
                f"| {name} |",
                " | ".join("same" if w == first else "differs" for w in others),
                "|",
                flush=True,
            )


if __name__ == "__main__":
    main(sys.argv[1:])
