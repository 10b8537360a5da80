"""Sign reference runs as evidence, and put them in the registry whole or not at all."""

import os
from collections.abc import Mapping
from pathlib import Path

from mlperf_harness.errors import MachineError
from mlperf_harness.evidence.stored import INDEX, KEPT_FILES, Index, evidence_dir, signers_path
from mlperf_harness.files.hashing import copy_file
from mlperf_harness.files.scratch import cache_lock, scratch, write_file
from mlperf_harness.provenance.keys import PrivateKey
from mlperf_harness.provenance.seal import seal_folder
from mlperf_harness.provenance.trust import enrol
from mlperf_harness.registry.load import Registry
from mlperf_harness.result.output_dir import publish


def require_writable(registry: Registry) -> None:
    if not os.access(registry.root, os.W_OK):
        raise MachineError(f"Evidence cannot be written to {registry.root}.", "Name a copy with --registry.")


def store_evidence(registry: Registry, index: Index, runs: Mapping[str, Path], key: PrivateKey) -> None:
    """`runs` are the folders to take each run's kept files from, by the name that they get."""
    target = evidence_dir(registry, index.workload)
    enrol(signers_path(registry), key.public_key(), "reference")
    # Git would break the signatures by changing line ends.
    write_file(target.parent / ".gitattributes", "* -text\n")
    with cache_lock("evidence", "storing evidence"), scratch(target.parent) as work:
        for name, folder in runs.items():
            for file in KEPT_FILES:
                copy_file(folder / file, work / "new" / name / file)
        (work / "new" / INDEX).write_bytes(index.to_json())
        seal_folder(work / "new", "evidence", key, {"workload": index.workload})
        try:
            if target.exists():
                target.rename(work / "old")
            publish(work / "new", target)
        finally:
            if (work / "old").exists() and not target.exists():
                (work / "old").rename(target)
