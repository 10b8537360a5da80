"""Ask NVIDIA's driver for a GPU, as a framework would, and exit with the reason if there is none.

It runs in a workload's own image before its first GPU step, on any Python from 3.7.
"""

import ctypes
import sys

try:
    driver = ctypes.CDLL("libcuda.so.1")
except OSError as error:
    sys.exit(str(error))
count = ctypes.c_int()
code = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
if code or not count.value:
    sys.exit(f"the driver finds no device (CUDA error {code})")
