"""In a Jupyter kernel an event loop is already running, which Dask's own must not disturb."""

from jupyter_client.manager import run_kernel

CELL = """
import asyncio, logging
import mlperf_harness as mlperf
asyncio.get_running_loop()
far = mlperf.run(registry={registry!r}, output_dir="far", scheduler={scheduler!r})
again = mlperf.reproduce(far.runs[0].path, output_dir="near")
print(far.passed, again.results[0].verdict, logging.getLogger("distributed.client").level < logging.CRITICAL)
"""


def test_a_kernel_runs_on_a_cluster_and_reproduces_at_home(cluster, quick_registry, tmp_path):
    messages = []
    cell = CELL.format(registry=str(quick_registry), scheduler=cluster.address)
    with run_kernel(cwd=str(tmp_path), startup_timeout=120) as kernel:
        reply = kernel.execute_interactive(cell, timeout=600, output_hook=messages.append)["content"]
    assert reply["status"] == "ok", "\n".join(reply["traceback"])
    printed = "".join(message["content"]["text"] for message in messages if message["msg_type"] == "stream")
    assert printed == "True identical True\n"
