
-- The functions that show a table's Delta log as rows: files, history and properties.

CREATE FUNCTION fabric.table_files(table_name text)
RETURNS TABLE (
    path text,
    size_bytes bigint,
    row_count bigint,
    deleted_row_count bigint,
    has_deletion_vector boolean,
    modified_at timestamptz,
    partition_values jsonb
)
LANGUAGE c VOLATILE
AS 'MODULE_PATHNAME', 'pgf_sql_table_files';
COMMENT ON FUNCTION fabric.table_files IS 'the data files of a table''s latest version';

CREATE FUNCTION fabric.table_history(table_name text, newest bigint DEFAULT NULL)
RETURNS TABLE (
    version bigint,
    committed_at timestamptz,
    operation text,
    engine text,
    files_added bigint,
    files_removed bigint,
    bytes_added bigint,
    bytes_removed bigint,
    operation_parameters jsonb,
    operation_metrics jsonb
)
LANGUAGE c VOLATILE ROWS 100
AS 'MODULE_PATHNAME', 'pgf_sql_table_history';
COMMENT ON FUNCTION fabric.table_history IS
    'the commits still in a table''s log, or only the newest so many, newest first';

CREATE FUNCTION fabric.table_properties(table_name text)
RETURNS TABLE (key text, value text)
LANGUAGE c VOLATILE ROWS 10
AS 'MODULE_PATHNAME', 'pgf_sql_table_properties';
COMMENT ON FUNCTION fabric.table_properties IS 'a table''s properties, protocol and features';
