"""Databases as earlier releases left them."""

import psycopg
import sqlalchemy as sa
from alembic import command
from alembic.config import Config


def migrate_to_first_schema(url):
    migrate_to(url, "0001")


def migrate_to(url, revision):
    engine = sa.create_engine("postgresql+psycopg://", creator=lambda: psycopg.connect(url), poolclass=sa.NullPool)
    with engine.begin() as connection:
        config = Config(attributes={"connection": connection})
        config.set_main_option("script_location", "migrations:")
        command.upgrade(config, revision)
