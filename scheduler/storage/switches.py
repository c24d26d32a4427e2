"""`service_switch`: what an operator has turned on for the whole service."""

from scheduler.storage.database import Connection, fetch_value

_DISPATCH_HELD = "dispatch_held"


async def dispatch_held(conn: Connection) -> bool:
    return bool(await fetch_value(conn, "SELECT true FROM service_switch WHERE name = %s", [_DISPATCH_HELD]))


async def set_dispatch_held(conn: Connection, held: bool) -> None:
    if held:
        await conn.execute("INSERT INTO service_switch (name) VALUES (%s) ON CONFLICT DO NOTHING", [_DISPATCH_HELD])
    else:
        await conn.execute("DELETE FROM service_switch WHERE name = %s", [_DISPATCH_HELD])
