"""An HTTP proxy on the container's own loopback, which has no network behind it, only the host's files.

Its standard input is the listening socket. To ask the host, it makes the link /job/trace/request-N, whose
target is `METHOD ADDRESS` or `CONNECT HOST`. The host answers in /job/downloads/answer-N. No header of the
program's is passed on. It runs on any Python from 3.7.
"""

from __future__ import annotations

import itertools
import json
import re
import select
import socket
import ssl
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

FOLDER, NOTES = Path("/job/downloads"), Path("/job/trace")
LONGEST_REQUEST = 3000
NUMBERS, NUMBERING = itertools.count(1), threading.Lock()


def tell(request: str) -> int:
    with NUMBERING:
        number = next(NUMBERS)
        (NOTES / f"request-{number}").symlink_to(ascii(request)[1:-1][:LONGEST_REQUEST])
    return number


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    origin = ""
    """Set once the connection is a TLS tunnel."""

    def ask(self, request: str) -> Any:
        number = tell(request)
        answer = FOLDER / f"answer-{number}"
        while not answer.exists():
            time.sleep(0.004)
        if not select.select([self.connection], [], [], 0)[0]:  # or else the program has hung up
            (NOTES / f"served-{number}").symlink_to("-")
        return json.loads(answer.read_bytes())

    def do_CONNECT(self) -> None:
        host = urlsplit(f"//{self.path}").hostname
        certificate = self.ask(f"CONNECT {host}")
        if certificate is None:
            self.send_error(502)
            return
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(str(FOLDER / certificate))
        self.send_response_only(200)
        self.end_headers()
        try:
            self.request = context.wrap_socket(self.connection, server_side=True)
        except OSError:
            tell(f"DISTRUST {host}")
            raise
        self.setup()
        self.origin, self.close_connection = f"https://{self.path}", False

    def answer(self) -> None:
        reply = self.ask(f"{self.command} {self.origin}{self.path}")
        if reply is None:
            self.refuse()
            return
        status, size, headers = reply["status"], reply["bytes"], reply["headers"]
        start, wanted = 0, self.wanted_range(size) if status == 200 and self.command == "GET" else None
        if wanted is not None:
            span = f"{wanted.start}-{wanted.stop - 1}" if wanted else "*"
            headers["content-range"] = f"bytes {span}/{size}"
            status, start, size = 206 if wanted else 416, wanted.start, len(wanted)
        self.send_response_only(status)
        for name, value in {**headers, "accept-ranges": "bytes", "content-length": size}.items():
            if value is not None:
                self.send_header(name.title(), str(value))
        self.end_headers()
        if self.command == "GET" and size:
            with (FOLDER / reply["file"]).open("rb") as body:
                body.seek(start)
                for sent in range(0, size, 2**20):
                    self.wfile.write(body.read(min(2**20, size - sent)))

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_OPTIONS = answer

    def wanted_range(self, size: int) -> range | None:
        match = re.fullmatch(r"bytes=(\d+)-(\d*)|bytes=-(\d+)", self.headers.get("Range", ""))
        if not match:
            return None
        first, last, tail = match.groups()
        if tail:
            return range(max(0, size - int(tail)), size)
        return range(int(first), min(size, int(last) + 1) if last else size)

    def refuse(self) -> None:
        """Fail as a machine with no network would, so that a program's own fallback works.

        For most clients that is a dropped connection. But urllib, known by its `Connection: close`, would not
        raise URLError for that, and wget and huggingface_hub would try again for minutes. They get an error.
        """
        self.close_connection, client = True, self.headers.get("User-Agent", "")
        if self.headers.get("Connection") == "close" or client.startswith("Wget") or "hf_hub/" in client:
            self.send_response_only(403, "No network, and this download is not pinned")
            self.send_header("Content-Length", "1")  # it never comes, so no client can take this for the file
            self.end_headers()

    def log_message(self, *_: Any) -> None:
        """Nothing of the proxy's belongs in the step's logs."""


def converse(connection: socket.socket) -> None:
    with connection, suppress(OSError, ValueError):
        Handler(connection, ("", 0), None)  # type: ignore[arg-type]


if __name__ == "__main__":
    listener = socket.socket(fileno=0)
    while True:
        threading.Thread(target=converse, args=(listener.accept()[0],), daemon=True).start()
