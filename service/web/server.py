"""The read-only HTTP server, on threads of its own beside the event loop."""

import gzip
import socket
import sys
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from ipaddress import ip_address
from socketserver import ThreadingTCPServer
from typing import Any

from modewatch.models.errors import InputError
from modewatch.service.status import Status
from modewatch.service.web.routes import Answer, Routes, refusal

MAX_CONNECTIONS = 64
IDLE_SECONDS = 10
_WORTH_COMPRESSING = 4096

_HEADERS = {
    "Cache-Control": "no-store",
    "X-Content-Type-Options": "nosniff",
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; "
        "base-uri 'none'; form-action 'none'"
    ),
}


class HttpServer(ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = MAX_CONNECTIONS

    def __init__(self, status: Status, host: str, port: int) -> None:
        self.address_family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        super().__init__(address, _Handler)  # type: ignore[arg-type]
        self.routes = Routes(status)
        self.host = host
        self.port: int = self.server_address[1]
        self.on_loopback = ip_address(address[0]).is_loopback
        self._connections = threading.BoundedSemaphore(MAX_CONNECTIONS)

    @property
    def url(self) -> str:
        return f"http://[{self.host}]:{self.port}" if ":" in self.host else f"http://{self.host}:{self.port}"

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._connections.acquire(blocking=False)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            super().process_request_thread(request, client_address)
        finally:
            self._connections.release()

    def handle_error(self, request: Any, client_address: Any) -> None:
        # A client that leaves early is no fault of the service.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    server: HttpServer
    timeout = IDLE_SECONDS
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        if self._is_rebound():
            problem = "This server is on loopback. Ask for it as localhost or 127.0.0.1, or set --host."
            self._send(refusal(HTTPStatus.FORBIDDEN, problem))
        else:
            path, _, query = self.path.partition("?")
            self._send(self.server.routes.answer(path, query))

    def _refuse_change(self) -> None:
        self._send(refusal(HTTPStatus.METHOD_NOT_ALLOWED, "This server is read-only."), Allow="GET, HEAD")

    do_HEAD = do_GET
    do_POST = do_PUT = do_PATCH = do_DELETE = _refuse_change

    def _is_rebound(self) -> bool:
        """A web site can point its own name at 127.0.0.1 to read a loopback server through a browser."""
        if not self.server.on_loopback:
            return False
        authority = self.headers.get("Host", "localhost").lower()
        name = authority[1:].partition("]")[0] if authority.startswith("[") else authority.partition(":")[0]
        return name not in ("localhost", "127.0.0.1", "::1", self.server.host.lower())

    def _send(self, answer: Answer, **headers: str) -> None:
        body = answer.body
        if len(body) > _WORTH_COMPRESSING and "gzip" in self.headers.get("Accept-Encoding", ""):
            body = gzip.compress(body, compresslevel=1)
            headers["Content-Encoding"] = "gzip"
        headers |= {"Content-Type": answer.content_type, "Content-Length": str(len(body)), **_HEADERS}
        self.send_response(answer.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def version_string(self) -> str:
        return "modewatch"

    def log_message(self, format: str, *args: Any) -> None:
        """Probes and scrapes would drown the service's own log."""


def start_http(status: Status, host: str, port: int) -> HttpServer:
    """Listen at once and answer in the background. Port 0 takes a free one."""
    try:
        server = HttpServer(status, host, port)
    except (OSError, UnicodeError) as error:
        cause = error.strerror if isinstance(error, OSError) else "that is no host name"
        problem = f"cannot listen on {host} port {port}: {cause}. Choose another --host or --port."
        raise InputError(problem) from error
    threading.Thread(target=server.serve_forever, args=(0.1,), name="http", daemon=True).start()
    return server
