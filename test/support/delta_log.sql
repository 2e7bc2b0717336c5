-- For pg_regress files: Delta logs written by the server, in the folder :lake.
-- End the file with SELECT pg_temp.remove_lake().
\set ECHO none
SELECT current_setting('data_directory') || '/pg_fabric_regress' AS lake \gset
SELECT set_config('regress.lake', :'lake', false) \gset
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';

CREATE FUNCTION pg_temp.quoted_path(path text) RETURNS text
RETURN '''' || replace(current_setting('regress.lake') || '/' || path, '''', '''\''''') || '''';

CREATE FUNCTION pg_temp.write_file(folder text, name text, lines text[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format(
        'COPY (SELECT unnest(%L::text[])) TO PROGRAM %L (FORMAT csv, QUOTE %L, DELIMITER %L)',
        lines,
        format('mkdir -p %1$s && cat > %1$s/%2$s', pg_temp.quoted_path(folder), name),
        chr(1), chr(2));
END $$;

CREATE FUNCTION pg_temp.remove_lake() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('COPY (SELECT WHERE false) TO PROGRAM %L', 'rm -rf ' || pg_temp.quoted_path(''));
END $$;

-- Gives each add a sparse file of its size, and one for its deletion vector.  A file too large
-- for any disk, or outside the table, is left out.
CREATE FUNCTION pg_temp.store_files(name text, actions jsonb[]) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format(
        $copy$COPY (
            WITH added AS (SELECT action -> 'add' AS file FROM unnest(%L::jsonb[]) action)
            SELECT format('%%s %%s', size, string_agg(format('"%%s"', path), ' '))
            FROM (SELECT file ->> 'size', replace(file ->> 'path', '%%20', ' ') FROM added
                  UNION
                  SELECT '43', 'deletion_vector_00000000-0000-0000-0000-000000000000.bin'
                  FROM added WHERE file #>> '{deletionVector,storageType}' = 'u') f (size, path)
            WHERE length(size) <= 13 AND size !~ '^-' AND path !~ '^/|:/|[.][.]|["\n]'
            GROUP BY size, abs(hashtext(path)) %% 16
        ) TO PROGRAM %L (FORMAT csv, QUOTE %L, DELIMITER %L)$copy$,
        actions,
        format($sh$mkdir -p %1$s && cd %1$s && xargs -r -L 1 sh -c '
                   for f; do case $f in */*) mkdir -p "${f%%/*}";; esac; done
                   truncate -s "$0" -- "$@"'$sh$, pg_temp.quoted_path(name)),
        chr(1), chr(2));
END $$;

CREATE PROCEDURE pg_temp.commit(name text, version bigint, actions jsonb[]) LANGUAGE sql AS $$
    SELECT pg_temp.store_files(name, actions);
    SELECT pg_temp.write_file(name || '/_delta_log', lpad(version::text, 20, '0') || '.json',
                              actions::text[])
$$;

-- The protocol and metadata of a table whose string columns all partition it. "columns" maps
-- their names to their physical names.
CREATE FUNCTION pg_temp.new_table(columns jsonb DEFAULT '{}', properties jsonb DEFAULT '{}')
RETURNS jsonb[] LANGUAGE sql AS $$
    SELECT ARRAY[
        '{"protocol": {"minReaderVersion": 3, "minWriterVersion": 7,
                       "readerFeatures": ["deletionVectors", "columnMapping"],
                       "writerFeatures": ["deletionVectors", "columnMapping", "appendOnly"]}}',
        jsonb_build_object('metaData', jsonb_build_object(
            'id', 'regress',
            'configuration', properties,
            'partitionColumns', coalesce(jsonb_agg(key), '[]'),
            'schemaString', jsonb_build_object('type', 'struct', 'fields', coalesce(jsonb_agg(
                jsonb_build_object('name', key, 'type', 'string', 'metadata',
                    jsonb_build_object('delta.columnMapping.physicalName', value))), '[]'))::text))]
    FROM jsonb_each_text(columns)
$$;

CREATE FUNCTION pg_temp.add(path text, bytes bigint, row_count bigint, deleted bigint DEFAULT 0,
                            partition jsonb DEFAULT '{}')
RETURNS jsonb
RETURN jsonb_build_object('add', jsonb_build_object(
    'path', path, 'size', bytes, 'partitionValues', partition,
    'modificationTime', 1767225600000, 'dataChange', true,
    'stats', CASE WHEN row_count >= 0 THEN jsonb_build_object('numRecords', row_count)::text END,
    'deletionVector', CASE WHEN deleted > 0 THEN jsonb_build_object(
        'storageType', 'u', 'pathOrInlineDv', repeat('0', 20), 'offset', 1, 'sizeInBytes', 34,
        'cardinality', deleted) END));

-- So many files, all alike.
CREATE FUNCTION pg_temp.adds(files bigint, bytes bigint, row_count bigint, deleted bigint DEFAULT 0)
RETURNS jsonb[]
RETURN ARRAY(SELECT pg_temp.add(format('%s-%s.parquet', bytes, n), bytes, row_count, deleted)
             FROM generate_series(1, files) n);

-- Text with the folder's changing path left out.
CREATE FUNCTION pg_temp.short(message text) RETURNS text
RETURN replace(message, current_setting('regress.lake'), 'LAKE');

-- The error of "SELECT FROM fabric.<call>", in which LAKE stands for the folder.
CREATE FUNCTION pg_temp.refusal(call text, OUT state text, OUT message text, OUT hint text)
LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'SELECT FROM fabric.' || replace(call, 'LAKE', current_setting('regress.lake'));
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS state = RETURNED_SQLSTATE, hint = PG_EXCEPTION_HINT;
    message := pg_temp.short(SQLERRM);
END $$;

SELECT pg_temp.remove_lake() \gset
\set ECHO all
