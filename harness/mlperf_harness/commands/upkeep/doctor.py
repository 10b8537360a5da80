"""`doctor`: can this machine run workloads, and if not, what mends it?"""

import os
import shutil
from collections.abc import Iterator

import psutil

from mlperf_harness.commands.arguments import (
    AnyPath,
    EngineName,
    chosen_engine,
    chosen_key,
    verb,
)
from mlperf_harness.commands.local_registry import registry_folder
from mlperf_harness.containers.apptainer import installed_apptainer
from mlperf_harness.containers.engine import Engine, engine_names, open_engine
from mlperf_harness.formats.errors import HarnessError, MachineError
from mlperf_harness.formats.findings import Check, Finding, Rule
from mlperf_harness.formats.limits import GIB
from mlperf_harness.host.console import human_bytes
from mlperf_harness.host.fingerprint import fingerprint
from mlperf_harness.host.gpus import installed_gpus, require_gpu
from mlperf_harness.host.home import cache_dir
from mlperf_harness.host.keys import load_trust, own_key_path, signing_key
from mlperf_harness.registry.load import load_registry
from mlperf_harness.registry.locks import lock_findings
from mlperf_harness.trust.signatures import key_fingerprint

ENGINE = Rule("doctor.engine", "A container engine works.")
GPU = Rule("doctor.gpu", "If the machine has a GPU, a container can open it.")
DISK = Rule("doctor.disk", "The cache can be written, and has room for an image.")
MEMORY = Rule("doctor.memory", "There is memory enough for the max profiles.")
CPU = Rule("doctor.cpu", "The CPU can run portable numerics.")
KEYS = Rule("doctor.keys", "The signing key is private, and the trusted signers can be read.")
MACHINE_RULES = {ENGINE.id, DISK.id}


@verb
def doctor(
    *, registry: AnyPath | None = None, engine: EngineName | None = None, key: AnyPath | None = None
) -> Check:
    """Check the engines, disk, memory, keys and locks, and give the remedy for each problem."""
    loaded, disk = load_registry(registry_folder(registry)), _disk()
    engines = [] if disk.blocking else list(_engines(chosen_engine(engine)))
    findings = (
        *engines,
        disk,
        _memory(),
        _cpu(),
        _keys(chosen_key(key)),
        *lock_findings(loaded, list(loaded.workloads)),
    )
    return Check(title="This machine", findings=findings)


def _engines(wanted: str) -> Iterator[Finding]:
    problems = {}
    names = engine_names(wanted)
    for name in names:
        try:
            engine = open_engine(name, afresh=True)
        except HarnessError as error:
            problems[name] = error
            continue
        record = engine.record
        held = ", ".join(f"{limit.replace('_', ' ')}: {holder}" for limit, holder in record.enforced)
        seen = ", ".join(fact.replace("_", " ") for fact, holds in record.isolation or () if holds)
        yield ENGINE.passes(
            "engines", f"{name}: {record.implementation}. A probe saw: {seen}. Limits are held by: {held}."
        )
        if installed_gpus():
            yield _gpu(engine)
    for name, problem in problems.items():
        if name == "apptainer" and len(problems) < len(names) and not installed_apptainer():
            continue  # few machines have it, and none needs it beside another engine
        found = ENGINE.fails if len(problems) == len(names) else ENGINE.warns
        yield found("engines", f"{name}: {problem.message}", problem.remedy)


def _gpu(engine: Engine) -> Finding:
    try:
        require_gpu()
        engine.require(engine.platform, gpu=True, portable=False)
    except MachineError as error:
        return GPU.warns("engines", error.message, error.remedy)
    return GPU.passes("engines", f"{engine.record.name}: a container can open the GPU.")


def _disk() -> Finding:
    folder = next(path for path in (cache_dir(), *cache_dir().parents) if path.exists())
    remedy = "Point XDG_CACHE_HOME at a disk with room, or run `mlperf cache prune`."
    if not folder.is_dir() or not os.access(folder, os.W_OK | os.X_OK):
        return DISK.fails("machine", f"The cache {cache_dir()} cannot be written.", remedy)
    free = shutil.disk_usage(folder).free
    message = f"{human_bytes(free)} is free for the cache at {cache_dir()}."
    if free < 6 * GIB:
        found = DISK.fails if free < GIB // 4 else DISK.warns
        return found("machine", f"{message} Each environment takes about 2.5 GiB.", remedy, free_bytes=free)
    return DISK.passes("machine", message, free_bytes=free)


def _memory() -> Finding:
    available = psutil.virtual_memory().available
    message = f"{human_bytes(available)} of memory is available."
    if available < 4 * GIB:
        return MEMORY.warns(
            "machine", f"{message} A max run may use 4 GiB.", "Close other programs, or run min."
        )
    return MEMORY.passes("machine", message)


def _cpu() -> Finding:
    host = fingerprint(os.urandom(16))
    if "avx2" in host.cpu.instruction_sets:
        return CPU.passes("machine", f"{host.machine_class}, with AVX2.")
    return CPU.warns(
        "machine",
        f"{host.machine_class} has no AVX2, so its bits will differ from those of x86-64 results.",
        "Expect within-tolerance. On an old x86-64 CPU, pass --numerics native.",
    )


def _keys(key: str | None) -> Finding:
    try:
        trusted = len(load_trust().names)
        if not key and not own_key_path().exists():
            return KEYS.passes("keys", f"The first run will make a signing key at {own_key_path()}.")
        own = key_fingerprint(signing_key(key).public_key())
    except HarnessError as error:
        return KEYS.fails("keys", error.message, error.remedy or "Mend that file, or move it away.")
    if not key and own_key_path().stat().st_mode & 0o077:
        return KEYS.fails("keys", "Other users can read your signing key.", f"chmod 600 {own_key_path()}")
    return KEYS.passes("keys", f"You sign as {own}. Trusted keys: {trusted}.")
