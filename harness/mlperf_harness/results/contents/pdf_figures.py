"""Two PDF figures as a page may show them: as the pixels that `pdf_renderer` draws of one of their pages."""

import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from itertools import zip_longest

from PIL import Image

from mlperf_harness.containers.syscalls import computing_only_filter
from mlperf_harness.formats.contents import Figures
from mlperf_harness.formats.errors import MachineError
from mlperf_harness.formats.limits import GIB
from mlperf_harness.host.fingerprint import host_platform
from mlperf_harness.results.contents import pdf_renderer
from mlperf_harness.results.contents.pdf_renderer import COUNT, MEMORY_BYTES, PAGES, SECONDS, SIDE, SIZE
from mlperf_harness.results.contents.pictures import side_by_side
from mlperf_harness.results.contents.pieces import LimitError, parsed, require, same_bytes

_TOTAL_SECONDS = 60  # of CPU time, for all the PDFs of two runs


@dataclass(frozen=True)
class _Drawing:
    page_count: int
    pages: list[Image.Image]
    """The first few."""


def pdf_figures(first: memoryview, second: memoryview) -> Figures | None:
    """The first page on which two PDFs look different, or else page 1. None where no renderer can be confined."""
    if sys.platform != "linux":
        return None
    try:
        calls = computing_only_filter(host_platform())
    except MachineError:  # a processor whose system calls we do not know
        return None
    theirs = _drawn(first, calls)
    ours = theirs if same_bytes(first, second) else _drawn(second, calls)
    pairs = list(zip_longest(theirs.pages, ours.pages, fillvalue=Image.new("RGBA", (1, 1))))
    shown = next((index for index, (one, other) in enumerate(pairs) if one != other), 0)
    count = max(theirs.page_count, ours.page_count)
    part = f"page {shown + 1} of {count:,}" if count > 1 else ""
    if count > PAGES:
        part += f", of which the first {PAGES} were drawn"
    return side_by_side(*pairs[shown]).replace(part=part)


def _drawn(data: memoryview, calls: bytes) -> _Drawing:
    """Each file gets a process of its own, so that the original cannot paint the rerun's figure."""
    used = os.times()
    if used.children_user + used.children_system > _TOTAL_SECONDS:
        raise LimitError(f"drawing the PDFs together took more than the limit of {_TOTAL_SECONDS} s")
    # Any other variable may hold a key or a token, which the renderer could put into its pixels.
    variables = {n: v for n, v in os.environ.items() if n.startswith("PYTHON") or n == "LD_LIBRARY_PATH"}
    with tempfile.TemporaryFile() as answer:  # unlike a pipe, a file is held to the renderer's limit
        finished = subprocess.run(
            [sys.executable, "-P", pdf_renderer.__file__, calls.hex()],
            input=parsed(data),
            stdout=answer,
            stderr=subprocess.DEVNULL,
            env=variables,
            check=False,
        )
        if finished.returncode < 0:
            raise LimitError(
                f"drawing it crashed, or passed the limit of {SECONDS} s or {MEMORY_BYTES // GIB} GiB"
            )
        require(finished.returncode == 0)
        answer.seek(0)
        (count,), pages = COUNT.unpack(answer.read(COUNT.size)), []
        for _ in range(min(count, PAGES)):
            width, height = SIZE.unpack(answer.read(SIZE.size))
            require(0 < width <= SIDE and 0 < height <= SIDE)
            pages.append(
                Image.frombytes("RGB", (width, height), answer.read(3 * width * height)).convert("RGBA")
            )
    require(pages)
    return _Drawing(count, pages)
