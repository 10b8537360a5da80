"""`make run` needs no compiler on a Mac."""

import subprocess
import sys

import pytest

from support import ROOT, environment


@pytest.mark.slow
@pytest.mark.parametrize("processor", ["x86_64", "aarch64"])
@pytest.mark.parametrize("python", ["3.11", "3.14"])
def test_every_pinned_package_has_a_wheel_for_macos_13(processor, python):
    target = [
        f"--python-platform={processor}-apple-darwin",
        f"--python-version={python}",
        "--only-binary=:all:",
    ]
    command = [
        sys.executable,
        "-m",
        "uv",
        "pip",
        "compile",
        "--quiet",
        *target,
        ROOT / "requirements/run.txt",
    ]
    answer = subprocess.run(
        command, env=environment(MACOSX_DEPLOYMENT_TARGET="13.0"), capture_output=True, text=True
    )
    assert answer.returncode == 0, answer.stderr
