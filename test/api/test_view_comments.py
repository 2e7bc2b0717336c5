"""A BI tool shows a column's comment in place of the manual, so every column needs one."""

import pytest

UNCOMMENTED = """
    SELECT c.relname::text, a.attname::text
    FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid
    WHERE c.relnamespace = 'fabric'::regnamespace AND c.relkind = 'v' AND a.attnum > 0
      AND col_description(c.oid, a.attnum) IS NULL
    ORDER BY 1, 2"""


@pytest.mark.usefixtures("no_jvm")
def test_every_column_of_a_public_view_has_a_comment(sales):
    assert sales.execute(UNCOMMENTED).fetchall() == []

    sales.execute("COMMENT ON COLUMN fabric.jobs.state IS NULL")
    assert sales.execute(UNCOMMENTED).fetchall() == [("jobs", "state")]
