"""What runs cost: CPU by process, WAL, disk and Kafka bytes, and peak memory."""

from contextlib import suppress
from pathlib import Path

import psutil

_HISTORY_BYTES = """SELECT coalesce(sum(pg_total_relation_size(relid)), 0)::bigint FROM pg_stat_user_tables
                     WHERE relname ~ '^(fire|attempt|work_outcome)_[0-9]+$'"""
MB = 2**20


def listening_process(port):
    """The server on a port of this machine. None if it runs elsewhere, or as a user whom we cannot see."""
    with suppress(psutil.Error):
        for connection in psutil.net_connections("tcp"):
            if connection.status == psutil.CONN_LISTEN and connection.laddr.port == port and connection.pid:
                return psutil.Process(connection.pid)
    return None


def cpu_s(process):
    """With its children, alive or ended."""
    total = 0.0
    for member in (process, *process.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            total += sum(member.cpu_times()[:4])
    return total


def peak_rss_mb(pid):
    """The kernel's high-water mark, or the present size where it keeps none."""
    with suppress(FileNotFoundError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                return int(line.split()[1]) / 1024
    return psutil.Process(pid).memory_info().rss / MB


def counters(conn, processes, topic):
    """Totals so far. `processes` lists the processes of each part, by name."""
    totals = {f"{name} CPU": sum(map(cpu_s, members)) for name, members in processes.items() if members}
    totals["WAL"] = conn.execute("SELECT (pg_current_wal_insert_lsn() - '0/0')::bigint").fetchone()[0]
    totals["history tables and indexes"] = conn.execute(_HISTORY_BYTES).fetchone()[0]
    for broker in processes["Kafka"]:
        logs = [Path(file.path) for file in broker.open_files() if topic in file.path and file.path.endswith(".log")]
        totals["Kafka log, compressed"] = sum(log.stat().st_size for log in logs)
    return totals


def per_run(before, after, runs):
    """CPU in microseconds, which is also seconds for a million runs, and the rest in bytes."""
    return {name: (after[name] - before[name]) * (1e6 if name.endswith("CPU") else 1) / runs for name in before}
