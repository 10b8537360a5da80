"""The process that turns one PDF into pixels. It gives up all access to the machine before it parses a byte.

PDFium is a large native parser, so a stranger's file may take this process over. It could then do no more than draw
other pixels. Standard input is the file, and the one argument is a seccomp filter in hexadecimal. Standard output is
the number of pages, and then each drawn page's size and its red, green and blue bytes.
"""

import ctypes
import os
import resource
import struct
import sys

SIDE, PAGES = 1000, 20
SECONDS, MEMORY_BYTES = 10, 2**30
COUNT, SIZE = struct.Struct(">I"), struct.Struct(">HH")
_SET_NO_NEW_PRIVS, _SET_SECCOMP, _FILTER_MODE, _INSTRUCTION_BYTES = 38, 22, 2, 8


def confine(program: bytes) -> None:
    """Limit this process for good. Raises OSError if the kernel does not take the filter."""
    for limit, most in (
        (resource.RLIMIT_CPU, SECONDS),
        (resource.RLIMIT_AS, MEMORY_BYTES),
        (resource.RLIMIT_FSIZE, COUNT.size + PAGES * (SIZE.size + 3 * SIDE * SIDE)),
        (resource.RLIMIT_CORE, 0),
    ):
        hard = resource.getrlimit(limit)[1]
        lowest = most if hard == resource.RLIM_INFINITY else min(most, hard)
        resource.setrlimit(limit, (lowest, lowest))
    prctl = ctypes.CDLL(None, use_errno=True).prctl
    prctl.argtypes = [ctypes.c_int, ctypes.c_ulong, ctypes.c_char_p, ctypes.c_ulong, ctypes.c_ulong]
    instructions = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // _INSTRUCTION_BYTES, ctypes.addressof(instructions))
    if prctl(_SET_NO_NEW_PRIVS, 1, None, 0, 0) or prctl(_SET_SECCOMP, _FILTER_MODE, header, 0, 0):
        raise OSError(ctypes.get_errno(), "The seccomp filter was refused")


def main() -> None:
    import pypdfium2

    data, out = sys.stdin.buffer.read(), sys.stdout.buffer
    confine(bytes.fromhex(sys.argv[1]))
    document = pypdfium2.PdfDocument(data)
    out.write(COUNT.pack(len(document)))
    for number in range(min(len(document), PAGES)):
        page = document[number]
        scale = (SIDE - 0.5) / max(page.get_size())  # sizes are rounded up
        bitmap = page.render(scale=scale, rev_byteorder=True)
        out.write(SIZE.pack(bitmap.width, bitmap.height) + bytes(bitmap.buffer))
        page.close()
    out.flush()
    os._exit(0)  # Python's own ending makes calls that the filter refuses


if __name__ == "__main__":
    main()
