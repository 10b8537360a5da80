"""Run each benchmark in turn, or those that are named. The machine should be otherwise idle."""

import subprocess
import sys
from pathlib import Path

ALL = (
    "start_up",
    "large_files",
    "containers",
    "pins",
    "grading",
    "storage_check",
    "sweeps",
    "image_build",
    "environments",
    "many_files",
    "stages",
    "segments",
)

print("What | Measured | Reach | Verdict", flush=True)
codes = [
    subprocess.call([sys.executable, Path(__file__).with_name(f"{name}.py")]) for name in sys.argv[1:] or ALL
]
sys.exit(max(codes))
