
-- Column statistics that only Spark can compute, stored for fabric.table_statistics().

-- What Spark knew of a table's columns after its last analyze job.
CREATE TABLE fabric_private.column_analysis (
    table_id bigint,
    physical_name text COLLATE "C",
    delta_id text NOT NULL,  -- tells the table from a later one of the same name
    version bigint NOT NULL,
    analyzed_at timestamptz NOT NULL DEFAULT now(),
    distinct_count bigint,
    avg_length bigint,
    max_length bigint,
    PRIMARY KEY (table_id, physical_name)
);

SELECT pg_extension_config_dump('fabric_private.column_analysis', '');
