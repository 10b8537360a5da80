"""`mlperf shell`, in each engine, with a real terminal and without one."""

import fcntl
import os
import select
import struct
import subprocess
import termios
import zipfile

from support import COMMAND, mlperf


def test_without_a_terminal_it_runs_what_is_piped_in_and_ends_with_its_code(engine, quick_package):
    script = """
        python main.py > /dev/null && sha256sum weights.bin /inputs/outputs/weights.bin | cut -c-64 | uniq | wc -l
        python -c 'import socket; print([name for _, name in socket.if_nameindex() if name.startswith("e")])'
        echo to-stderr >&2; printf 'no\\0newline'; exit 7
    """
    command = [*COMMAND, "shell", quick_package, "--engine", engine]
    done = subprocess.run(command, input=script, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout) == (7, "1\n[]\nno\0newline"), done.stderr
    assert "to-stderr" in done.stderr


def test_in_a_terminal_keys_size_and_ctrl_c_reach_the_container(engine, quick_package):
    ours, theirs = os.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", 31, 97, 0, 0))
    before = termios.tcgetattr(theirs)

    def expect(text, after=b""):
        os.write(ours, after)
        seen = b""
        while text not in seen:
            assert select.select([ours], [], [], 120)[0], seen
            seen += os.read(ours, 4096)

    command = [*COMMAND, "shell", quick_package, "--engine", engine]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        try:
            expect(b"mlperf:/out$ ")
            expect(b"ls /", after=b"ls /")  # echoed at once, although the cache's path starts so too
            expect(b"(31, 97)", after=b"; python -c 'import termios; print(termios.tcgetwinsize(0))'\r")
            expect(b"42", after=b"python -c 'print(6 * 7); import time; time.sleep(600)'\r")
            expect(b"KeyboardInterrupt", after=b"\x03")
            expect(b"ZeroDivisionError", after=b"python -c '1 / 0'\r")
            expect(b"56", after=b"echo $((7 * 8))\r")
            os.write(ours, b"exit\r")
            assert process.wait(60) == 0
        finally:
            process.terminate()
    assert termios.tcgetattr(theirs) == before


def test_a_command_runs_and_an_untrusted_package_does_not(quick_package, tmp_path):
    answer = mlperf("shell", quick_package, "--format", "json", "--", "cat", "données.txt").ok()
    assert (answer.json, "1.5" in answer.err) == ({"workload": "probe", "exit_code": 0}, True)
    other = mlperf("shell", quick_package, "--signer", "SHA256:" + "A" * 43, "--", "echo", "entered")
    assert (other.code, other.out, "not by the signer you named" in other.err) == (1, "", True)
    with zipfile.ZipFile(quick_package) as archive:
        archive.extractall(tmp_path)
    next(tmp_path.rglob("main.py")).write_text("print('changed')")
    changed = mlperf("shell", tmp_path, "--", "echo", "entered")
    assert (changed.code, changed.out, "not as it was signed" in changed.err) == (1, "", True)
