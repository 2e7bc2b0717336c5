
-- The functions that report the health of a table or a lakehouse, and list its tables.

CREATE FUNCTION fabric.table_health(table_name text, source text DEFAULT NULL)
RETURNS TABLE (
    table_name text,
    source text,
    anomaly_type integer,
    anomaly text,
    snapshot_version bigint,
    checkpoint_version bigint,
    physical_row_count bigint,
    deleted_row_count bigint,
    file_count bigint,
    deleted_bitmap_count bigint,
    file_size_bytes bigint,
    row_count_histogram bigint[],
    deleted_row_histogram bigint[],
    file_size_histogram bigint[],
    checked_at timestamptz
)
LANGUAGE c VOLATILE ROWS 1
AS 'MODULE_PATHNAME', 'pgf_sql_table_health';
COMMENT ON FUNCTION fabric.table_health IS
    'a table''s worst anomaly, counts and histograms, from the SQL endpoint or the Delta log';

CREATE FUNCTION fabric.lakehouse_health(server text DEFAULT NULL, source text DEFAULT NULL)
RETURNS TABLE (
    table_name text,
    source text,
    anomaly_type integer,
    anomaly text,
    snapshot_version bigint,
    checkpoint_version bigint,
    physical_row_count bigint,
    deleted_row_count bigint,
    file_count bigint,
    deleted_bitmap_count bigint,
    file_size_bytes bigint,
    row_count_histogram bigint[],
    deleted_row_histogram bigint[],
    file_size_histogram bigint[],
    checked_at timestamptz,
    error text
)
LANGUAGE c VOLATILE ROWS 100
AS 'MODULE_PATHNAME', 'pgf_sql_lakehouse_health';
COMMENT ON FUNCTION fabric.lakehouse_health IS
    'table_health for every table of a server or a folder; a bad table spoils only its own row';

CREATE FUNCTION fabric.health_histogram(table_name text, source text DEFAULT NULL)
RETURNS TABLE (
    table_name text,
    histogram text,
    bin integer,
    label text,
    lower_bound bigint,
    upper_bound bigint,
    file_count bigint,
    bar text
)
LANGUAGE sql VOLATILE ROWS 27
BEGIN ATOMIC
    WITH scales (unit, labels, bounds) AS (
        VALUES
            ('rows',
             ARRAY['[0]', '[1,10)', '[10,100)', '[100,1k)', '[1k,10k)', '[10k,100k)',
                   '[100k,1M)', '[1M,10M)', '[10M+)'],
             '{0, 1, 10, 100, 1000, 10000, 100000, 1000000, 10000000}'::bigint[]),
            ('bytes',
             ARRAY['[0]', '[1,1KiB)', '[1KiB,16KiB)', '[16KiB,256KiB)', '[256KiB,4MiB)',
                   '[4MiB,64MiB)', '[64MiB,1GiB)', '[1GiB,16GiB)', '[16GiB+)'],
             '{0, 1, 1024, 16384, 262144, 4194304, 67108864, 1073741824, 17179869184}')
    )
    SELECT t.table_name, h.name, b, s.labels[b], s.bounds[b], s.bounds[b + 1], h.counts[b],
           repeat('#', ceil(40.0 * h.counts[b]
                            / greatest(max(h.counts[b]) OVER (PARTITION BY h.name), 1))::integer)
    FROM fabric.table_health($1, $2) t,
         LATERAL (VALUES (1, 'file_size', 'bytes', t.file_size_histogram),
                         (2, 'row_count', 'rows', t.row_count_histogram),
                         (3, 'deleted_rows', 'rows', t.deleted_row_histogram))
             h (place, name, unit, counts)
         JOIN scales s USING (unit),
         generate_series(1, 9) b
    ORDER BY h.place, b;
END;
COMMENT ON FUNCTION fabric.health_histogram IS
    'the histograms of table_health, a row a bin, with a bar to draw';

CREATE FUNCTION fabric.tables(server text DEFAULT NULL)
RETURNS TABLE (
    table_name text,
    schema_name text,
    name text,
    kind text,
    is_shortcut boolean,
    shortcut_target text,
    version bigint,
    modified_at timestamptz,
    synced boolean,
    error text
)
LANGUAGE c VOLATILE ROWS 100
AS 'MODULE_PATHNAME', 'pgf_sql_tables';
COMMENT ON FUNCTION fabric.tables IS 'the Delta tables of a server or a folder';
