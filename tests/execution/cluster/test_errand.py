"""The process that executes a worker's order never outlives that worker."""

import subprocess
import sys

LOSES_ITS_INTERRUPT = """
import contextlib, sys, time
from pathlib import Path
from unittest.mock import Mock
from mlperf_harness.execution.cluster import errand

def answer(order, work):
    with contextlib.suppress(KeyboardInterrupt):
        print("working", flush=True)
        while True: time.sleep(0.05)
    return errand.Reply()

errand.Order, errand.place_in_cache, errand._answer = Mock(), lambda _: Path(sys.argv[1]), answer
errand.main()
"""


def test_it_ends_with_its_input_even_if_the_interrupt_is_lost(tmp_path):
    command = [sys.executable, "-c", LOSES_ITS_INTERRUPT, tmp_path / "kept"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as process:
        try:
            process.stdin.write(b"an order\n")
            assert process.stdout.readline() == b"working\n"
            process.stdin.close()
            assert process.wait(60) == 0
        finally:
            process.kill()
