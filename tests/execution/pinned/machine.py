"""Save what a program learns of its cores, its folders and the date."""

# ruff: noqa: PTH207, PTH208

import ctypes
import glob
import json
import os
import subprocess
import time
from pathlib import Path

CPUS = "/sys/devices/system/cpu"


def shell(script):
    return subprocess.check_output(["bash", "-c", script], text=True).split()


names = [f"s{n * 7919 % 1000}" for n in range(1000)]
Path("/tmp/folder").mkdir()
for name in names:
    Path("/tmp/folder", name).touch()
cpuinfo = Path("/proc/cpuinfo").read_text().splitlines()
seen = {
    "cores": {
        "cpu_count": os.cpu_count(),
        "affinity": len(os.sched_getaffinity(0)),
        "get_nprocs": ctypes.CDLL(None).get_nprocs(),
        "nproc": int(shell("env -u OMP_NUM_THREADS nproc")[0]),
        "nproc --all": int(shell("nproc --all")[0]),
        "cpuinfo": len({line for line in cpuinfo if line.startswith("processor")}),
        "online": int(Path(CPUS, "online").read_text().split("-")[-1]) + 1,
        "topology": len(
            {Path(p).read_text() for p in glob.glob(f"{CPUS}/cpu[0-9]*/topology/core_cpus_list")}
        ),
    },
    "listings": {
        "listdir": os.listdir("/tmp/folder"),
        "glob": [Path(path).name for path in glob.glob("/tmp/folder/*")],
        "walk": next(os.walk("/tmp/folder"))[2],
        "find": shell("find /tmp/folder -type f -printf '%f '"),
        "ls": shell("ls -U /tmp/folder"),
    },
    "date": os.environ.get("SOURCE_DATE_EPOCH"),
    "clock": time.time(),
}
os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # the last core can be chosen, even if it is not real
libc, mask = ctypes.CDLL(None), (ctypes.c_ulong * 16)(0, 4)
libc.pthread_self.restype = ctypes.c_void_p
if os.cpu_count() > 66:
    assert libc.pthread_setaffinity_np(ctypes.c_void_p(libc.pthread_self()), ctypes.sizeof(mask), mask) == 0
Path("machine.json").write_text(json.dumps(seen))
