"""GPUs in real containers, on a stand-in for a host with two: its devices, nvidia-smi and libcuda."""

import os
import subprocess

import docker
import pytest

from commands.sweep.trainer import call, runs_in
from mlperf_harness.host import gpus
from support import small_registry

NVIDIA_SMI = """#!/bin/sh
if [ "$1" = -L ]; then
  echo 'GPU 0: Test T4 (UUID: GPU-aa11)'; echo 'GPU 1: Test A100 (UUID: GPU-ab22)'
  echo '  MIG 1g.5gb      Device  0: (UUID: MIG-cc33)'
else
  echo '0, GPU-aa11, Test T4, 570.1, 1024'; echo '1, GPU-ab22, Test A100, 570.1, 2048'
fi
"""
LIBCUDA = "int cuInit(int flags) { return CODE; } int cuDeviceGetCount(int *count) { *count = 1; return 0; }"
SCRIPT = """
    import os
    devices = sorted(name for name in os.listdir("/dev") if name.startswith(("nvidia", "dxg")))
    names = ("MLPERF_DEVICE", "CUBLAS_WORKSPACE_CONFIG", "CUDA_VISIBLE_DEVICES")
    open("seen", "w").write(" ".join([*devices, *(os.environ.get(name, "-") for name in names)]))
"""


class Host:
    def __init__(self, root, compiler):
        self.root, self.compiler = root, compiler

    def add_devices(self, *names):
        for name in names:
            (self.root / "dev" / name).symlink_to("/dev/null")

    def add_driver(self, folder="driver", code=0):
        (self.root / folder).mkdir(parents=True, exist_ok=True)
        options = [
            "-shared",
            "-nostdlib",
            f"-DCODE={code}",
            "-xc",
            "-",
            "-o",
            self.root / folder / "libcuda.so.1",
        ]
        subprocess.run([self.compiler, *options], input=LIBCUDA, text=True, check=True)

    def run(self, engine, **variables):
        registry = small_registry(self.root / "r", SCRIPT, cuda_environment="environment.yml")
        options = ["--registry", registry, "--output-dir", self.root / "out", "--engine", engine]
        return call("run", "--device", "cuda", *options, env=variables)

    def seen(self):
        (found,) = runs_in(self.root / "out")
        models = [gpu.model for gpu in found.report.machine.hosts[0].accelerators]
        return (found.folder / "outputs/seen").read_text(), models


@pytest.fixture
def host(fake_root, monkeypatch, tool):
    cards = "proc/driver/nvidia/gpus"
    root = fake_root(
        {
            "bin/nvidia-smi": NVIDIA_SMI,
            f"{cards}/0000:01:00.0/information": "GPU UUID: \t GPU-aa11\nDevice Minor: \t 1",
            f"{cards}/0000:02:00.0/information": "GPU UUID: \t GPU-ab22\nDevice Minor: \t 0",
        }
    )
    (root / "bin/nvidia-smi").chmod(0o755)
    (root / "dev").mkdir()
    monkeypatch.setattr(gpus, "ROOT", root)
    monkeypatch.setenv("PATH", f"{root / 'bin'}:{os.environ['PATH']}")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(root / "driver"))
    monkeypatch.delenv(gpus.VISIBLE, raising=False)
    return Host(root, tool("gcc"))


@pytest.mark.parametrize(
    ("names", "models"),
    [
        ("1", ["Test A100"]),
        ("1, 0", ["Test A100", "Test T4"]),
        ("GPU-aa", ["Test T4"]),
        ("0,-1,1", ["Test T4"]),
        ("MIG-cc33", ["Test A100 MIG 1g.5gb"]),
        *((names, []) for names in ("", "-1", "2,0", "GPU-a", "NoDevFiles")),
    ],
)
def test_cuda_visible_devices_is_read_as_cuda_reads_it(host, monkeypatch, names, models):
    monkeypatch.setenv(gpus.VISIBLE, names)
    assert [gpu.model for gpu in gpus.visible_gpus()] == models


@pytest.mark.parametrize("names", ["", "7"])
def test_gpus_that_the_variable_hides_are_not_taken_for_a_missing_driver(host, need_engine, names):
    engine, cause = need_engine("sandbox"), f"CUDA_VISIBLE_DEVICES is '{names}'"
    answer = host.run(engine, CUDA_VISIBLE_DEVICES=names)
    assert (answer.code, cause in answer.err, "1 (Test A100)" in answer.err) == (3, True, True)
    check = call("doctor", "--engine", engine, "--format", "json", env={gpus.VISIBLE: names}).json
    (finding,) = (finding for finding in check["findings"] if finding["rule"] == "doctor.gpu")
    assert cause in finding["message"]


@pytest.mark.parametrize("name", ["sandbox", pytest.param("docker", marks=pytest.mark.slow)])
def test_a_container_gets_only_the_chosen_gpu_and_the_report_names_only_that(host, need_engine, name):
    host.add_devices("nvidiactl", "nvidia0", "nvidia1")
    host.add_driver()
    (host.root / "bin/nvidia-modprobe").write_text(f"#!/bin/sh\nln -s /dev/null '{host.root}/dev/nvidia-uvm'")
    (host.root / "bin/nvidia-modprobe").chmod(0o755)
    host.run(need_engine(name), CUDA_VISIBLE_DEVICES="1").ok()
    assert host.seen() == ("nvidia-uvm nvidia0 nvidiactl cuda :4096:8 -", ["Test A100"])


def test_under_wsl_a_container_gets_its_device_and_libraries(host, need_engine):
    host.add_devices("dxg")
    host.add_driver("usr/lib/wsl/lib")
    (host.root / "bin/nvidia-smi").rename(host.root / "usr/lib/wsl/lib/nvidia-smi")
    (host.root / "proc").rename(host.root / "no-proc")
    host.run(need_engine("sandbox"), CUDA_VISIBLE_DEVICES="0").ok()
    assert host.seen() == ("dxg cuda :4096:8 GPU-aa11", ["Test T4"])


def test_a_gpu_that_no_container_can_open_is_refused_before_any_download(host, need_engine):
    answer = host.run(need_engine("sandbox"), XDG_CACHE_HOME=host.root / "cache")
    assert (answer.code, "cannot open it" in answer.err) == (3, True)
    assert not (host.root / "cache/mlperf-edu/packages").exists()


def test_a_run_in_which_cuda_finds_no_gpu_is_never_recorded(host, need_engine):
    host.add_devices("nvidiactl", "nvidia-uvm")
    host.add_driver(code=803)
    answer = host.run(need_engine("sandbox"))
    assert (answer.code, "CUDA error 803" in answer.err) == (3, True)
    assert not runs_in(host.root / "out")


@pytest.mark.slow
def test_podman_which_passes_over_a_request_for_a_gpu_is_not_believed(host, podman):
    answer = host.run("docker", **podman[1])
    assert (answer.code, "cannot open it" in answer.err) == (3, True)


@pytest.mark.slow
def test_a_daemon_that_knows_gpus_only_through_cdi_is_asked_that_way(host, need_engine, monkeypatch):
    create, asked = docker.APIClient.create_container, []

    def with_cdi(api, *arguments, host_config, **options):
        for request in host_config.pop("DeviceRequests", ()):
            if request["Driver"] == "cdi":
                asked.extend(request["DeviceIDs"])
                host_config["Devices"] = [
                    {"PathOnHost": "/dev/null", "PathInContainer": f"/dev/{name}", "CgroupPermissions": "rw"}
                    for name in ("nvidiactl", "nvidia-uvm")
                ]
        return create(api, *arguments, host_config=host_config, **options)

    monkeypatch.setattr(docker.APIClient, "create_container", with_cdi)
    host.add_driver()
    host.run(need_engine("docker"), CUDA_VISIBLE_DEVICES="1").ok()
    assert set(asked) == {"nvidia.com/gpu=GPU-ab22"}
    assert host.seen()[1] == ["Test A100"]
