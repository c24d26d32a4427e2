import pytest

from tests.support.commands import command, command_topic
from tests.support.kafka import new_topics
from tests.support.processes import TOKEN, Serve, service_settings
from tests.support.servers import new_database

MARKUP = "<img src=x onerror=alert(1)>" + "W" * 200


@pytest.fixture(scope="module")
def topic(kafka_servers):
    with command_topic(kafka_servers) as created:
        yield created


@pytest.fixture(scope="module")
def service(postgres_url, template_database_url, kafka_servers, topic, tmp_path_factory):
    with new_database(postgres_url, template_database_url) as database_url, new_topics(kafka_servers) as topics:
        settings = service_settings(database_url, kafka_servers, topics, commands_topic=topic.name)
        with Serve("api,commands", settings, tmp_path_factory.mktemp("serve")) as process:
            yield process.start()


def test_a_tenant_sees_its_rejected_commands_and_the_operator_sees_all_and_their_count(console, topic):
    topic.send(command("put", console.tenant, id=MARKUP, name="trial-7", recurrence={"in": "soon"}), (None, b"{"))
    console.enter("rejected-commands", scope="read")
    console.sees(MARKUP, "main")
    console.sees("data.recurrence", "main")
    assert console.page.locator("main tbody tr").count() == 1

    console.page.get_by_role("button", name="Sign out").click()
    console.sign_in(TOKEN, "overview")
    console.sees("Reader Current Not yet applied 0 Rejected in the last hour 2", "main")
    console.press("All rejected commands")
    console.sees("Unreadable", "main")
    console.sees(console.tenant, "main")
    console.page.set_viewport_size({"width": 360, "height": 740})
    assert console.page.evaluate("document.documentElement.scrollWidth - innerWidth") <= 0
