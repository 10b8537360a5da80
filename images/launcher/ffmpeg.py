#!/opt/env/bin/python -IS
"""Start the ffmpeg that imageio-ffmpeg carries, on one core if it is statically linked.

Such a program counts the machine's real cores, and a video's bytes follow its number of threads.
"""

import os
import sys
from pathlib import Path

library = Path(os.__file__).parent
program = min(library.glob("site-packages/imageio_ffmpeg/binaries/ffmpeg*"))
with program.open("rb") as file:
    if b"/ld-linux" not in file.read(4096):  # it names no loader
        os.sched_setaffinity(0, {0})  # the pinned machine's first core, which stands for a real one
os.execv(program, [str(program), *sys.argv[1:]])
