"""Servers on this machine's loopback, for gateways to reach."""

import select
import socket
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support import engine

NAMES = [name for name in engine.HOSTS.split() if name.endswith(".test")]


def certify(folder, name="trusted"):
    """A certificate for all the tests' names that is its own authority, made once in the folder."""
    path = folder / f"{name}.pem"
    if not path.exists():
        names = ",".join(f"DNS:{one}" for one in NAMES)
        command = f"openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}".split()
        command += ["-addext", f"subjectAltName={names}", "-keyout", path.with_suffix(".key"), "-out", path]
        subprocess.run(command, check=True, capture_output=True)
    return path


class Server(ThreadingHTTPServer):
    """Answers `hello`, and keeps each request's line and headers in `seen`."""

    daemon_threads = True

    def __init__(self, certificate=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.port, self.seen, self.go_on = self.server_address[1], [], threading.Event()
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            self.socket = context.wrap_socket(self.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def handle_error(self, request, client_address):
        """Gateways hang up on purpose."""

    def close(self):
        self.go_on.set()
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.server.seen.append(f"{self.requestline}\n{self.headers}")
        _, redirect, target = self.path.partition("/redirect/")
        self.send_response(302 if redirect else 200)
        self.send_header(*(("Location", target) if redirect else ("Content-Type", "text/event-stream")))
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        if self.path == "/stream":
            self.wfile.write(b"6\r\nfirst\n\r\n")
            self.server.go_on.wait(120)
        self.wfile.write(b"6\r\nhello\n\r\n0\r\n\r\n")

    do_TRACE = do_GET

    def do_CONNECT(self):
        """As a company's proxy, behind which every name is this machine."""
        self.server.seen.append(f"{self.requestline}\n{self.headers}")
        with socket.create_connection(("127.0.0.1", int(self.path.rpartition(":")[2]))) as far:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {far: self.connection, self.connection: far}
            while data := (ready := select.select(list(other), [], [])[0][0]).recv(65536):
                other[ready].sendall(data)
        self.close_connection = True
