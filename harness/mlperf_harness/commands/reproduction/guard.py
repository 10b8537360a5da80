"""Turn a stranger's run into a plan that is safe to execute."""

import ipaddress
import re
import socket
from contextlib import suppress
from dataclasses import replace

import psutil

from mlperf_harness.commands.reproduction.registries import Registries
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.recipe import Input
from mlperf_harness.formats.workloads import StatedLimits
from mlperf_harness.host.console import human_bytes, say
from mlperf_harness.registry.carried import rerun_plan
from mlperf_harness.results.plan import Plan
from mlperf_harness.results.run import Run

_MOST_PROCESSES = 16_384
_SHARE_OF_MEMORY = 0.9


def safe_plan(original: Run, registries: Registries, *, here: bool, trust_image: bool = False) -> Plan:
    """It can fetch only from HTTPS addresses and the reviewer's mirrors. `here` says that it runs on this machine."""
    recipe = original.recipe
    _ = original.upstream  # raises unless the checkpoint is its source run's
    if recipe.image:
        require_public_registry(recipe.image)
    plan = rerun_plan(original, registries.named)
    vouched, locks = registries.package_layers(recipe), list(filter(None, map(plan.lock, recipe.locks)))
    for lock in locks:
        if lock.digest in vouched and lock.layer != vouched[lock.digest]:
            raise CheckError(f"Its lock for {lock.platform} names another layer than those packages make.")
    plan = replace(plan, trusts_archives=trust_image or all(lock.digest in vouched for lock in locks))
    return plan.changed(
        inputs=tuple(map(_https_only, recipe.inputs)),
        limits=_affordable(recipe.limits) if here else recipe.limits,
    )


def require_public_registry(reference: str) -> None:
    """Docker speaks plain HTTP to a registry on the loopback."""
    host, slash, _ = reference.partition("/")
    if not slash or (host != "localhost" and re.fullmatch(r"[a-z0-9_-]+", host)):
        return  # an image id, or a name on Docker Hub
    addresses = []
    if is_name := re.fullmatch(r"([a-z0-9-]+\.)+(?!localhost$)[a-z]+", host):
        with suppress(OSError, UnicodeError):  # then Docker cannot reach it either
            addresses = [ipaddress.ip_address(found[4][0]) for found in socket.getaddrinfo(host, 443)]
    if not is_name or any(address.is_loopback or address.is_unspecified for address in addresses):
        raise CheckError(f"Its image {reference} would be pulled from a local address, a number or a port.")


def _https_only(item: Input) -> Input:
    files = []
    for file in item.files:
        sources = tuple(source for source in file.sources if source.url.startswith("https://"))
        if sources != file.sources:
            say(f"{item.id}/{file.name} has an address that is not HTTPS, which will not be used.")
        files.append(file.replace(sources=sources))
    return item.replace(files=tuple(files))


def _affordable(limits: StatedLimits) -> StatedLimits:
    """A limit above what the machine has is no limit."""
    most = int(psutil.virtual_memory().total * _SHARE_OF_MEMORY)
    if limits.memory and limits.memory > most:
        say(
            f"It asks for {human_bytes(limits.memory)} of memory, and gets {human_bytes(most)} on this machine."
        )
    return limits.replace(
        memory=min(limits.memory or most, most),
        shared_memory=min(limits.shared_memory, most),
        processes=min(limits.processes, _MOST_PROCESSES),
    )
