"""A running `profctl web`."""

import contextlib
import http.client
import json
import subprocess
import urllib.parse

from harness import base


class Server:
    def __init__(self, process):
        self.process = process
        self.address = process.stdout.readline().strip()
        assert self.address, process.stderr.read()
        parts = urllib.parse.urlsplit(self.address)
        self.host, self.port = parts.hostname, parts.port
        self.origin = f"http://{parts.netloc}"
        self.secret = urllib.parse.parse_qs(parts.query)["secret"][0]

    def send(self, path, words=(), method="GET", **headers):
        """Send a request, with the secret unless Authorization is None, and return its connection."""
        headers = {"Authorization": f"Bearer {self.secret}", **headers}
        query = urllib.parse.urlencode([("arg", word) for word in words])
        connection = http.client.HTTPConnection(self.host, self.port, timeout=60)
        connection.request(method, path + f"?{query}" * bool(query),
                           headers={name: value for name, value in headers.items() if value is not None})
        return connection

    def get(self, *args, **options):
        """The response, with its `body` read."""
        with contextlib.closing(self.send(*args, **options)) as connection:
            response = connection.getresponse()
            response.body = response.read()
        return response

    def answer(self, *words):
        response = self.get("/api/answer", words)
        assert response.status == 200, response.body
        return json.loads(response.body)


@contextlib.contextmanager
def serving(*flags, listen=("--listen", "0"), zone="UTC"):
    """It must still run at the end, and then exit with 0 on SIGTERM."""
    with base.spawn([base.built("profctl"), "web", *listen, *flags], env={"TZ": zone}, text=True,
                    stdout=subprocess.PIPE, stderr=subprocess.PIPE, preexec_fn=base.die_with_parent) as process:
        try:
            yield Server(process)
        finally:
            process.terminate()
        assert process.wait(30) == 0, process.stderr.read()
