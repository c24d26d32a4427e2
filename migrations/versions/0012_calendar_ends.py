"""Adds the date on which a calendar runs out of dates."""

from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.execute("ALTER TABLE calendar ADD last_date date")
    # The date is added up from its parts, so that damaged content cannot fail the migration.
    op.execute(
        r"""UPDATE calendar SET last_date = (
            SELECT max(make_date(part[1]::int, 1, 1) + make_interval(0, part[2]::int - 1, 0, part[3]::int - 1))
              FROM jsonb_array_elements_text(jsonb_path_query_array(content, '$.dates[*]')
                                             || jsonb_path_query_array(content, '$.ranges[*].to')) written,
                   regexp_matches(written, '^\s*([1-9][0-9]{3})-([0-9]{2})-([0-9]{2})\s*$') part)"""
    )
    op.execute("CREATE INDEX calendar_by_last_date ON calendar (last_date)")
