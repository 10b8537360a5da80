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
    is_static = b"/ld-linux" not in file.read(4096)  # it names no loader
if is_static:
    if os.environ.pop("LD_PRELOAD", None):  # which hides the real cores from this script too
        os.execv(sys.argv[0], sys.argv)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
os.execv(program, [str(program), *sys.argv[1:]])
