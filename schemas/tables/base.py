"""The metadata, and the kinds of column that the tables share."""

from typing import Any, get_args

import sqlalchemy as sa
from sqlalchemy.dialects.postgresql import ARRAY

metadata = sa.MetaData(
    naming_convention={
        "pk": "%(table_name)s_pkey",
        "fk": "%(table_name)s_%(column_0_name)s_fkey",
        "ck": "%(table_name)s_%(constraint_name)s_check",
    }
)

# Bytewise order: quick to compare, and the same on every server.
Name = sa.Text(collation="C")
Time = sa.DateTime(timezone=True)
Texts = ARRAY(sa.Text)


def required(name: str, kind: Any, *constraints: Any, default: str | None = None) -> sa.Column[Any]:
    server_default = None if default is None else sa.text(default)
    return sa.Column(name, kind, *constraints, nullable=False, server_default=server_default)


def optional(name: str, kind: Any, *constraints: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, *constraints, nullable=True)


def one_of(name: str, literal: Any, *, nullable: bool = False, default: str | None = None) -> sa.Column[Any]:
    """Return a text column with a CHECK constraint that admits only the values of a `Literal`."""
    values = ", ".join(f"'{value}'" for value in get_args(literal))
    check = sa.CheckConstraint(f"{name} IN ({values})", name=name)
    return sa.Column(name, sa.Text, check, nullable=nullable, server_default=default)


def key(name: str, kind: Any, *constraints: Any) -> sa.Column[Any]:
    return sa.Column(name, kind, *constraints, primary_key=True, autoincrement=False)


def serial(name: str) -> sa.Column[Any]:
    return sa.Column(name, sa.BigInteger, sa.Identity(), primary_key=True)


def partial_index(name: str, *columns: str, where: str, unique: bool = False) -> sa.Index:
    return sa.Index(name, *columns, unique=unique, postgresql_where=sa.text(where))
