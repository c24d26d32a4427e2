import pytest

from scheduler.targets.hosts import is_granted, normal_entry
from schemas.errors import InvalidInput


@pytest.mark.parametrize(
    ("entry", "url", "granted"),
    [
        ("api.example.com", "https://api.example.com/x", True),
        ("api.example.com", "http://API.Example.com.:8080", True),
        ("API.example.com.", "https://api.example.com", True),
        ("api.example.com", "https://api.example.com.evil.test", False),
        ("api.example.com", "https://xapi.example.com", False),
        ("api.example.com", "https://v2.api.example.com", False),
        ("api.example.com", "https://evil.test/api.example.com?api.example.com#api.example.com", False),
        ("api.example.com:443", "https://api.example.com", True),
        ("api.example.com:443", "http://api.example.com", False),
        ("api.example.com:80", "http://api.example.com:8080", False),
        ("bücher.example", "https://xn--bcher-kva.example", True),
        ("xn--bcher-kva.example", "https://BÜCHER.example", True),
        ("*.example.com", "https://a.b.example.com", True),
        ("*.example.com", "https://example.com", False),
        ("*.example.com", "https://badexample.com", False),
        ("*.example.com:8443", "https://a.example.com", False),
        ("127.0.0.1", "http://127.0.0.1:9000", True),
        ("127.0.0.1", "http://127.0.0.10", False),
        ("127.0.0.1", "http://localhost", False),
        ("0:0::1", "http://[::1]:9000", True),
        ("[::1]:9000", "http://[::1]:9001", False),
    ],
)
def test_an_entry_covers_exactly_its_hosts(entry, url, granted):
    stored = normal_entry(entry, "host")
    assert (is_granted(url, [stored]), normal_entry(stored, "host")) == (granted, stored)


@pytest.mark.parametrize(
    "entry",
    [
        *("*", "*.", "*.com", "a.*.com", "*example.com", "*.10.0.0.1", "10.0.0.0/8", "0x7f.1", "a b", "a..b", "a\n"),
        *("https://a.example", "a.example/v2", "user@a.example", "a.example:0", "a.example:65536", "a.example:"),
    ],
)
def test_an_entry_that_is_not_a_host_is_refused(entry):
    with pytest.raises(InvalidInput, match=r"^host: "):
        normal_entry(entry, "host")
