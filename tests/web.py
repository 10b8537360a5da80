"""A web server on loopback, which tests name as the user's mirror, proxy or hub."""

import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from mlperf_harness.execution.downloads.authority import authority


def company_tls(certificate, host="127.0.0.1"):
    """A server's TLS under an authority that nothing trusts, whose certificate is written to `certificate`."""
    certificate.write_bytes(authority().certificate)
    certificate.with_suffix(".server").write_bytes(authority().issue(host))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate.with_suffix(".server"))
    return context


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.command, self.path, dict(self.headers)))
        page = self.server.pages.get(self.path, (404, {}, b""))
        page = page(self) if callable(page) else page
        status, headers, body = (200, {}, page) if isinstance(page, bytes) else page
        self.send_response(status)
        for name, value in ({"Content-Length": len(body)} | headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    do_HEAD = do_POST = do_CONNECT = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serving(pages=None, tls=None):
    """A page is bytes, or (status, headers, bytes), or a function from the request to one of those."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.pages, server.requests = dict(pages or {}), []
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
