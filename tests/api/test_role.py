"""The real process, and the manual's page."""

import re
import subprocess
from pathlib import Path

from scheduler.api.routes import ROUTES, S, T
from tests.support.api import OPERATOR_TOKEN, SECRET_KEY
from tests.support.processes import environment

PAGE = (Path(__file__).parents[2] / "docs" / "api.md").read_text()


def test_the_manuals_walk_through_works_on_a_served_api_without_kafka(serve, database_url):
    settings = {
        "DUECOURSE_DATABASE_URL": database_url,
        "DUECOURSE_SECRET_KEYS": SECRET_KEY,
        "DUECOURSE_TOKEN": OPERATOR_TOKEN,
    }
    process = serve("api", settings)
    script = re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1]
    variables = environment({**settings, "DUECOURSE_URL": process.url, "no_proxy": "127.0.0.1"})
    done = subprocess.run(["sh", "-ec", script], env=variables, capture_output=True, text=True, check=True)
    assert '"origin":"manual"' in done.stdout
    assert '"verdict":' in done.stdout.splitlines()[-1]


def test_the_manual_lists_every_route_with_its_access():
    listed = re.findall(r"^\| `([A-Z]+) (\S+)` \| (\w+) \|", PAGE, re.MULTILINE)
    assert listed == [
        (route.method, route.path.replace(S, "S").replace(T, "T"), route.access.name.lower()) for route in ROUTES
    ]
