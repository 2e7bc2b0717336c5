
-- The functions that list a table's problems, and the health of its partitions.

CREATE FUNCTION fabric.table_findings(table_name text)
RETURNS TABLE (
    kind text,
    severity text,
    detail text,
    remedy text,
    files_before bigint,
    files_after bigint,
    bytes_to_rewrite bigint
)
LANGUAGE c VOLATILE ROWS 5
AS 'MODULE_PATHNAME', 'pgf_sql_table_findings';
COMMENT ON FUNCTION fabric.table_findings IS
    'every problem that a table''s log shows, each with a remedy for psql';

CREATE FUNCTION fabric.partition_health(table_name text)
RETURNS TABLE (
    partition_values jsonb,
    file_count bigint,
    small_file_count bigint,
    file_size_bytes bigint,
    physical_row_count bigint,
    deleted_row_count bigint,
    deleted_bitmap_count bigint,
    files_after bigint,
    bytes_to_rewrite bigint
)
LANGUAGE c VOLATILE
AS 'MODULE_PATHNAME', 'pgf_sql_partition_health';
COMMENT ON FUNCTION fabric.partition_health IS
    'each partition''s files and rows, and what OPTIMIZE would make of them';
