import json
import urllib.error
import urllib.request

from tests.support.processes import TOKEN


class Client:
    """The API as any program sees it."""

    def __init__(self, url):
        self.url = url
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def call(self, method, path, body=None, token=TOKEN):
        url = path if path.startswith("http") else f"{self.url}/v1/tenants/{path}"
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(url, data, {"Authorization": f"Bearer {token}"}, method=method)
        try:
            with self._opener.open(request, timeout=30) as response:
                return json.loads(response.read() or "null")
        except urllib.error.HTTPError as refusal:
            raise AssertionError(f"{method} {path}: {refusal.status} {refusal.read().decode()}") from None

    def runs(self, tenant, schedule):
        """Oldest first."""
        return self.call("GET", f"{tenant}/schedules/{schedule}/runs?limit=1000")["items"][::-1]
