"""The file and the commands of docs/files.md, against an endpoint that checks signatures."""

import re

from scheduler.localstack.receiver import Receiver
from tests.end_to_end.client import Client
from tests.localstack.test_manual import blocks, run
from tests.support.processes import CHECKOUT, TOKEN
from tests.support.waiting import wait_until

PAGE = "docs/files.md"


def test_a_tenant_is_copied_from_one_file_as_the_page_shows_and_the_copys_runs_arrive(serve, settings, tmp_path):
    client, arrived = Client(serve("api,worker", settings).url), []
    for tenant in ("acme", "staging"):
        client.call("PUT", tenant, {})
    variables = {"DUECOURSE_URL": client.url, "DUECOURSE_TOKEN": TOKEN}
    (tmp_path / "first.yaml").write_text(re.search(r"```yaml\n(.*?)```", (CHECKOUT / PAGE).read_text(), re.DOTALL)[1])
    copy, verify = blocks(PAGE)

    with Receiver("127.0.0.1", 0, arrived.append) as receiver:
        url = f"http://127.0.0.1:{receiver.port}"
        secrets = {"TARGET_BILLING_ENDPOINT": f"{url}/hush", "TARGET_BILLING_HEADER_X_API_KEY": "hush"}
        run("duecourse apply -f first.yaml --tenant acme", tmp_path, variables | secrets)
        client.call("PUT", "acme/schedules/often", {"recurrence": {"every": "PT1S"}, "target": "billing"})

        printed = run(copy.replace("https://billing.example.com", url), tmp_path, variables)
        assert "hush" not in (tmp_path / "acme.yaml").read_text()
        receiver.secret = re.search(r"whsec_\S+", printed)[0]
        run(verify, tmp_path, variables)
        wait_until(lambda: any("signature ok" in line and "staging/often" in line for line in arrived))

    for section in ("targets", "calendars", "schedules"):
        assert client.call("GET", f"staging/export/{section}") == client.call("GET", f"acme/export/{section}")
