import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest


@pytest.fixture
def podman(tool, need_root):
    """A Podman service of the test's own, with its own storage."""
    need_root("for a Podman service with its own storage")
    folder = Path(tempfile.mkdtemp(dir="/tmp"))  # Podman refuses a long path
    options = [
        f"--root={folder}/root",
        f"--runroot={folder}/run",
        f"--tmpdir={folder}/tmp",
        "--storage-driver=vfs",
    ]
    options += ["--cgroup-manager=cgroupfs", "--runtime=runc", "--events-backend=file"]
    socket = folder / "podman.sock"
    with subprocess.Popen(
        [tool("podman"), *options, "system", "service", "--time=0", f"unix://{socket}"]
    ) as service:
        while not socket.exists():
            assert service.poll() is None
            time.sleep(0.1)
        yield service, {"DOCKER_HOST": f"unix://{socket}"}
        service.terminate()
    shutil.rmtree(folder, ignore_errors=True)
