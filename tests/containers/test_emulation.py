"""--platform, under QEMU."""

import platform
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

from mlperf_harness.containers.engine import open_engine
from mlperf_harness.formats.errors import MachineError
from support import ROOT

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="it emulates from x86-64")
REQUIRE_ARM = """
from mlperf_harness.containers.engine import open_engine
open_engine("sandbox").require("linux-aarch64", gpu=False, portable=True)
"""


def test_an_emulator_without_avx2_is_refused_for_portable_numerics(need_engine, tool, monkeypatch):
    def emulating(cpu):
        engine = open_engine(need_engine("sandbox"))
        engine._seen = {"linux-aarch64": engine._seen["linux-64"]}  # as on an Arm machine
        run = engine._run

        def in_qemu(container, listener):
            shutil.copy(tool("qemu-x86_64-static"), container.folder / "job/qemu")
            with monkeypatch.context() as patch:
                patch.setattr(engine, "platform", "linux-64")
                return run(
                    replace(container, command=("/job/qemu", "-cpu", cpu, *container.command)), listener
                )

        engine._run, engine.platform = in_qemu, "linux-aarch64"
        return engine

    emulating("Haswell").require("linux-64", gpu=False, portable=True)
    old = emulating("Nehalem")
    old.require("linux-64", gpu=False, portable=False)
    with pytest.raises(MachineError, match=r"emulator of x86-64 lacks\. Use QEMU 7\.2"):
        old.require("linux-64", gpu=False, portable=True)


def test_an_arm_container_starts_only_where_an_emulator_is_registered(need_engine, need):
    need_engine("sandbox")
    rule = Path("/usr/lib/binfmt.d/qemu-aarch64.conf")
    need(rule.exists(), "qemu-user-static")
    if tuple(map(int, re.findall(r"\d+", platform.release())[:2])) < (6, 7):
        pytest.skip("before Linux 6.7, registering an emulator would change the whole machine")

    def with_rules(rules):
        script = (
            'cd /proc/sys/fs && mount -t binfmt_misc none binfmt_misc && cat >binfmt_misc/register && "$@"'
        )
        command = ["unshare", "-Urm", "sh", "-c", script, "sh", sys.executable, "-c", REQUIRE_ARM]
        return subprocess.run(command, input=rules, capture_output=True, text=True)

    emulated = with_rules(re.search("^:.*", rule.read_text(), re.MULTILINE)[0])
    assert emulated.returncode == 0, emulated.stderr
    assert "This machine cannot emulate linux-aarch64" in with_rules("").stderr


@pytest.mark.parametrize("name", ["linux-64", "linux-aarch64", "diagnosis/linux-aarch64"])
def test_the_preloaded_library_needs_no_helper_of_the_compiler(name):
    """It is linked without libgcc, so no step could start on a platform that the other tests never run."""
    with (ROOT / f"images/preload/{name}.so").open("rb") as file:
        symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
        needed = {symbol.name for symbol in symbols if symbol["st_shndx"] == "SHN_UNDEF"}
    assert "dlsym" in needed
    assert not [
        symbol for symbol in needed if re.fullmatch(r"__(aarch64|atomic|sync)_.*|__\w+[dst][fi][23]", symbol)
    ]
