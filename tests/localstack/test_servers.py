import subprocess
import sys

import psutil
import psycopg
import pytest

from scheduler.localstack.errors import LocalStackError
from scheduler.localstack.postgres import Postgres
from scheduler.localstack.process import Process
from scheduler.localstack.stack import stack_database_url
from tests.support.servers import own_postgres

SLEEP = [sys.executable, "-c", "import time; time.sleep(120)"]


def test_postgres_comes_back_from_a_crash_with_its_port_its_data_and_new_settings():
    with own_postgres() as server:
        url = server.create_database("kept")
        with psycopg.connect(url) as connection:
            connection.execute("CREATE TABLE facts AS SELECT 42 AS answer")

        server.freeze()
        server.kill()
        server.settings["work_mem"] = "7MB"
        server.start()

        with psycopg.connect(url) as connection:
            row = connection.execute("SELECT answer, current_setting('work_mem'), current_setting('fsync') FROM facts")
            assert row.fetchone() == (42, "7MB", "on")
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            psycopg.connect(url, password="wrong")

        server.settings["work_mem"] = "lots"
        with pytest.raises(LocalStackError, match=r"postgres did not start: .*work_mem.*postgres\.log"):
            server.restart()


def test_a_new_stack_calls_its_database_scheduler_db_and_an_older_one_keeps_its_data():
    with own_postgres() as server:
        assert stack_database_url(server) == server.url("scheduler_db")
        with psycopg.connect(server.url(), autocommit=True) as connection:
            connection.execute("ALTER DATABASE scheduler_db RENAME TO duecourse")

        assert stack_database_url(server) == server.url("duecourse")
        assert not server.has_database("scheduler_db")


def test_a_link_to_lost_data_is_reported_rather_than_replaced(tmp_path):
    (tmp_path / "store").symlink_to(tmp_path / "gone")

    with pytest.raises(LocalStackError, match="gone is gone"):
        Postgres(tmp_path).start()


def test_a_process_that_another_parent_left_is_stopped(tmp_path):
    earlier, later = Process("sleeper", tmp_path), Process("sleeper", tmp_path)
    earlier.launch(SLEEP)
    try:
        assert later.left_behind
        later.stop()
        assert not later.left_behind
        assert psutil.Process(earlier.pid).wait(30) is not None
    finally:
        earlier.kill()


def test_a_stale_pid_file_never_gets_a_stranger_killed(tmp_path):
    with subprocess.Popen(SLEEP) as stranger:
        (tmp_path / "sleeper.pid").write_text(str(stranger.pid))
        Process("sleeper", tmp_path).stop()
        survived = stranger.poll() is None
        stranger.kill()

    assert survived
