"""Turn a stranger's run into a plan that is safe to execute."""

import ipaddress
import re
import socket
from contextlib import suppress
from dataclasses import replace

from mlperf_harness.commands.reproduction.limits import ReviewerLimits
from mlperf_harness.commands.reproduction.registries import Registries
from mlperf_harness.formats.errors import CheckError
from mlperf_harness.formats.recipe import Input
from mlperf_harness.host.console import say
from mlperf_harness.registry.carried import rerun_plan
from mlperf_harness.results.plan import Plan
from mlperf_harness.results.run import Run


def safe_plan(
    original: Run, registries: Registries, limits: ReviewerLimits, trust_image: bool = False
) -> Plan:
    """Plan a rerun, which fetches datasets only from HTTPS addresses and the reviewer's mirrors."""
    recipe = original.recipe
    _ = original.upstream  # raises unless the checkpoint is its source run's
    if recipe.image:
        require_public_registry(recipe.image)
    plan = rerun_plan(original, registries.named)
    plan = replace(plan, trusts_archives=_is_vouched_for(plan, registries) or trust_image)
    return plan.changed(
        inputs=tuple(map(_https_only, recipe.inputs)),
        limits=limits.for_rerun(recipe.limits, original.report),
    )


def _is_vouched_for(plan: Plan, registries: Registries) -> bool:
    """Whether a registry names each package layer that the plan may use, also in a stage's own environment.

    Raises CheckError if a registry says that one of its locks makes another layer.
    """
    vouched, is_all = registries.package_layers(plan.recipe), True
    for environment in plan.environments():
        layer_format = environment.recipe.layer_format
        for lock in filter(None, map(environment.lock, environment.recipe.locks)):
            if (layer := vouched.get((lock.digest, layer_format))) is None:
                is_all = False
            elif layer != lock.layers.get(layer_format):
                raise CheckError(
                    f"Its lock for {lock.platform} names another layer than those packages make."
                )
    return is_all


def require_public_registry(reference: str) -> None:
    """Refuse an image that would be pulled from a local address, an IP number or a port.

    Docker speaks plain HTTP to a registry on the loopback.
    """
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
        # A program's own download may use plain HTTP, since it is fetched only from a public address.
        sources = tuple(s for s in file.sources if file.requested or s.url.startswith("https://"))
        if sources != file.sources:
            say(f"{item.id}/{file.name} has an address that is not HTTPS, which will not be used.")
        files.append(file.replace(sources=sources))
    return item.replace(files=tuple(files))
