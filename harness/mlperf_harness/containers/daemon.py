"""Find a Docker or Podman daemon, and name the ways in which it can fail."""

import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import docker
from docker.context import ContextAPI
from docker.errors import APIError, DockerException
from docker.utils.config import load_general_config
from requests import RequestException
from urllib3.exceptions import HTTPError

from mlperf_harness.formats.errors import MachineError
from mlperf_harness.host.programs import if_we_die

_TIMEOUT = 1800  # loading a large image is one request
FAILURES = (DockerException, RequestException, HTTPError, ConnectionError)


def _addresses() -> list[str]:
    if host := os.environ.get("DOCKER_HOST"):
        return [host]
    # The SDK itself ignores the active context: https://github.com/docker/docker-py/issues/3146
    name = os.environ.get("DOCKER_CONTEXT") or load_general_config().get("currentContext") or "default"
    if name != "default":
        if (context := ContextAPI.get_context(name)) is None:
            raise MachineError(f"The Docker context {name!r} does not exist.", "See `docker context ls`.")
        return [str(context.Host)]
    user = Path(os.environ.get("XDG_RUNTIME_DIR", f"/run/user/{os.getuid()}"))
    sockets = [
        "/var/run/docker.sock",
        user / "docker.sock",
        user / "podman/podman.sock",
        "/run/podman/podman.sock",
    ]
    return [f"unix://{socket}" for socket in sockets]


def connect() -> tuple[docker.APIClient, str]:
    """A client of the first daemon that answers, and its address."""
    failures = []
    for address in _addresses():
        if not address.startswith("unix://"):
            raise MachineError(
                f"The Docker daemon at {address} is not on a local socket, so it cannot mount our folders.",
                "Use a local daemon, or --engine sandbox. To run on other machines, use --scheduler.",
            )
        socket = address.removeprefix("unix://")
        if not os.access(socket, os.R_OK | os.W_OK):
            failures.append(
                f"{socket} {'is not open to this user' if os.path.lexists(socket) else 'is absent'}"
            )
            continue
        try:
            client = docker.APIClient(address, version="auto", timeout=10)
        except DockerException:
            failures.append(f"{socket} does not answer")
        else:
            client.timeout = _TIMEOUT
            client.trust_env = False  # a proxy variable must not redirect a local socket
            return client, address
    raise MachineError(
        f"No Docker daemon answers: {failures[0]}.",
        "Start Docker or Podman's socket, or use --engine sandbox.",
    )


@contextmanager
def asking_daemon(doing: str) -> Iterator[None]:
    try:
        yield
    except APIError as error:
        raise MachineError(
            f"Docker failed while {doing}: {error.explanation}", "See `mlperf doctor`."
        ) from error
    except FAILURES as error:
        raise MachineError(
            f"The Docker daemon stopped answering while {doing}.", "Start it again, or use --engine sandbox."
        ) from error


def removed_if_we_die(address: str, name: str) -> AbstractContextManager[None]:
    """The daemon outlives a command that gets `kill -9`, and would let its container run on."""
    remove = (
        "import docker, sys; docker.APIClient(sys.argv[1]).remove_container(sys.argv[2], True, force=True)"
    )
    return if_we_die(sys.executable, "-P", "-c", remove, address, name)
