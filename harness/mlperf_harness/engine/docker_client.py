"""Find the Docker or Podman daemon that the user's own command line would talk to."""

import os
from pathlib import Path

import docker
from docker.context import ContextAPI
from docker.errors import DockerException
from docker.utils.config import load_general_config

from mlperf_harness.errors import MachineError

_TIMEOUT = 1800  # loading a large image is one request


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


def connect() -> docker.APIClient:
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
            return client
    raise MachineError(
        f"No Docker daemon answers: {failures[0]}.",
        "Start Docker or Podman's socket, or use --engine sandbox.",
    )
