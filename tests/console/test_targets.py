from tests.cli.shell import endpoint


def test_editing_a_target_keeps_its_url_and_headers_and_a_move_says_that_it_leaves_the_headers(console):
    with endpoint(503) as first, endpoint(503) as second:
        url = f"{first.url}/hush?hush"
        console.api.put("/targets/hook", {"kind": "http", "endpoint": url, "headers": {"X-A": "1"}, "verified": True})
        console.enter("targets/hook")
        console.press("Verify")
        console.sees("Verification failed, but it still gets runs")
        before = console.api.get("/targets/hook")
        console.press("Edit")
        console.confirm("Save target")
        assert console.api.get("/targets/hook") == before

        console.press("Edit")
        console.fill("Endpoint", second.url)
        console.confirm("Save target")
        console.sees("The new URL gets no headers")
    for count in (1, 2):
        console.press("Rotate secret")
        console.confirm("Rotate")
        console.take_secret()
        console.sees("An old secret signs until")
        assert len(console.api.get("/targets/hook")["previous_secrets_until"]) == count
