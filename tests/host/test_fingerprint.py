import os
import subprocess
import sys

import pytest

from mlperf_harness.formats.machine import Accelerator, Cache
from mlperf_harness.host.fingerprint import (
    facts_from_sysctl,
    fingerprint,
    linux_facts,
    machine_class,
    nvidia_gpus,
)
from results.pages.sample_reports import GIB, HOST


def test_processes_with_one_salt_agree_and_another_salt_is_unlinked():
    code = "from mlperf_harness.host.fingerprint import fingerprint; print(fingerprint(b'one').id)"
    one, two = fingerprint(b"one"), fingerprint(b"two")
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == one.id != two.id
    assert one.machine_class == two.machine_class


def test_names_in_a_custom_kernel_and_the_host_name_are_not_recorded(monkeypatch):
    real = os.uname()
    named = os.uname_result((real.sysname, "alice-laptop", "6.8.0-alice", "#1 alice@lab", real.machine))
    monkeypatch.setattr(os, "uname", lambda: named)
    host = fingerprint(b"salt")
    assert host.kernel == "6.8.0"
    assert b"alice" not in host.to_json()


@pytest.mark.parametrize("gib", [14.9, 15.6, 16, 16.2])
def test_the_class_is_readable_and_ignores_reserved_memory(gib):
    cpu = HOST.cpu.replace(model="Intel(R) Core(TM) i7-9750H CPU @ 2.60GHz")
    gpus = [Accelerator(model="NVIDIA T4", driver="550", memory_bytes=GIB)] * 2
    assert machine_class(cpu, "family 6 model 158", int(gib * GIB), gpus) == (
        "Intel Core i7-9750H, 8 cores (16 threads), ~16 GiB, 2 x NVIDIA T4"
    )


def test_generations_that_a_hypervisor_gives_one_name_are_different_classes():
    cpu = HOST.cpu.replace(model="AMD EPYC")
    assert machine_class(cpu, "family 25 model 1", GIB, []) != machine_class(
        cpu, "family 26 model 2", GIB, []
    )


def test_an_arm_server_is_named_from_its_part_number(fake_root):
    cache = "sys/devices/system/cpu/cpu0/cache/index0"
    files = {
        "proc/cpuinfo": "Features\t: fp asimd aes sve\nCPU implementer\t: 0x41\nCPU part\t: 0xd40",
        "sys/class/dmi/id/product_name": "Alice's KVM guest",
        f"{cache}/level": "1",
        f"{cache}/type": "Data",
        f"{cache}/size": "64K",
    }
    facts = linux_facts(fake_root(files))
    assert (facts.model, facts.instruction_sets) == ("Arm Neoverse-V1", ("asimd", "sve"))
    assert facts.caches == (Cache(name="L1d", bytes=65536),)
    assert facts.virtualisation == "virtual machine (KVM)"


def test_a_machine_without_proc_or_sys_is_unknown_and_no_error(tmp_path):
    facts = linux_facts(tmp_path)
    assert (facts.model, facts.caches, facts.governor) == ("unknown", (), None)


def test_apple_silicon_reports_the_caches_of_its_performance_cores():
    facts = facts_from_sysctl(
        "machdep.cpu.brand_string: Apple M2\nhw.l2cachesize: 4194304\nhw.perflevel0.l2cachesize: 16777216\n"
        "hw.optional.neon: 1\nhw.optional.arm.FEAT_SME: 0\nkern.hv_vmm_present: 0\n"
    )
    assert (facts.vendor, facts.model, facts.instruction_sets) == ("Apple", "Apple M2", ("asimd",))
    assert facts.caches == (Cache(name="L2", bytes=2**24),)


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        (
            "echo '0, GPU-a, NVIDIA T4, 550.54, 15360'; echo '1, GPU-b, NVIDIA GB10, 550.54, [N/A]'",
            [15 * GIB, 0],
        ),
        ("echo 'The driver, if any, is not loaded'; exit 9", []),
        (None, []),
    ],
)
def test_gpus_come_from_a_working_nvidia_smi(script, expected, fake_root, tmp_path, monkeypatch):
    if script:
        (fake_root({"nvidia-smi": f"#!/bin/sh\n{script}"}) / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert [gpu.memory_bytes for gpu in nvidia_gpus()] == expected
