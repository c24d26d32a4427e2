"""The real command, run as a user's shell would."""

import json
import shlex
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from tests.support.processes import CHECKOUT, DUECOURSE, environment

SAMPLES = Path(__file__).parent / "samples"


class Shell:
    def __init__(self, folder, variables=None):
        self.folder = folder
        self.variables = variables or {}

    def having(self, **settings):
        named = {f"DUECOURSE_{name.upper()}": value for name, value in settings.items()}
        return Shell(self.folder, self.variables | named)

    def start(self, line, **streams):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams
        env = environment(self.variables | {"PYTHONPATH": CHECKOUT})
        return subprocess.Popen([*DUECOURSE, *shlex.split(line)], cwd=self.folder, env=env, encoding="utf-8", **pipes)

    def __call__(self, line, *, code=0, stdin=""):
        with self.start(line) as process:
            try:
                stdout, stderr = process.communicate(stdin, timeout=90)
            finally:
                process.kill()
        assert "Traceback" not in stderr and "unexpected" not in stderr, stderr
        assert process.returncode == code, stdout + stderr
        return subprocess.CompletedProcess(line, code, stdout, stderr)

    def json(self, line, **options):
        return json.loads(self(f"{line} --json", **options).stdout)


@contextmanager
def endpoint(status, headers=(), body=b""):
    """A web server whose `status` can be changed, and which keeps the `requests` that it gets."""

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.requests.append(self.headers)
            self.send_response(server.status)
            for name, value in [*headers, ("Content-Length", str(len(body)))]:
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = answer

        def log_message(self, *_arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.status, server.requests, server.url = status, [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
