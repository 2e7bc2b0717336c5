\echo Use "CREATE EXTENSION pg_fabric" to load this file. \quit

-- Whoever owns the schema could replace what superusers and the workers call.
DO $$
BEGIN
    IF NOT (SELECT r.rolsuper
            FROM pg_catalog.pg_namespace n
            JOIN pg_catalog.pg_roles r ON r.oid OPERATOR(pg_catalog.=) n.nspowner
            WHERE n.nspname OPERATOR(pg_catalog.=) 'fabric')
    THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'schema "fabric" is not owned by a superuser',
            HINT = 'Drop or rename the schema, then create the extension.';
    END IF;
END
$$;

-- Nothing below may resolve to an object that was in the schema before us.
SET LOCAL search_path = pg_catalog, pg_temp;

CREATE SCHEMA fabric_private;
COMMENT ON SCHEMA fabric_private IS 'pg_fabric''s own tables; read them through the views in fabric';

-- Roles belong to the cluster, so another database may have made them, and may need them.
DO $$
DECLARE
    role_name name;
BEGIN
    FOREACH role_name IN ARRAY '{fabric_reader, fabric_maintainer, fabric_admin}'::name[] LOOP
        IF to_regrole(role_name) IS NULL THEN
            EXECUTE format('CREATE ROLE %I NOLOGIN', role_name);
        END IF;
    END LOOP;

    IF NOT pg_has_role('fabric_maintainer', 'fabric_reader', 'MEMBER') THEN
        GRANT fabric_reader TO fabric_maintainer;
    END IF;
    IF NOT pg_has_role('fabric_admin', 'fabric_maintainer', 'MEMBER') THEN
        GRANT fabric_maintainer TO fabric_admin;
    END IF;
END
$$;

GRANT USAGE ON SCHEMA fabric TO fabric_reader;

CREATE FUNCTION fabric.fdw_validator(options text[], catalog oid) RETURNS void
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'pgf_fdw_validator';

COMMENT ON FUNCTION fabric.fdw_validator IS 'checks the options of fabric_fdw''s objects';

CREATE FUNCTION fabric.fdw_handler() RETURNS fdw_handler
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'pgf_fdw_handler';

COMMENT ON FUNCTION fabric.fdw_handler IS 'reads foreign tables through the SQL analytics endpoint';

CREATE FOREIGN DATA WRAPPER fabric_fdw HANDLER fabric.fdw_handler VALIDATOR fabric.fdw_validator;

COMMENT ON FOREIGN DATA WRAPPER fabric_fdw IS 'a server is one Microsoft Fabric lakehouse';

-- Stored rows name their server, and the name may have stopped resolving; only superusers
-- see those.  Views show a row "WHERE server_name IN (TABLE fabric_private.usable_server)
-- OR (TABLE fabric_private.sees_all)".
CREATE VIEW fabric_private.usable_server AS
SELECT s.srvname::text AS server_name
FROM pg_foreign_server s
JOIN pg_foreign_data_wrapper w ON w.oid = s.srvfdw
WHERE w.fdwname = 'fabric_fdw' AND has_server_privilege(s.oid, 'USAGE');

CREATE VIEW fabric_private.sees_all AS
SELECT rolsuper FROM pg_roles WHERE rolname = current_user;

/*
 * No table of ours has a foreign key: a parallel pg_restore loads an extension's tables in any
 * order, with their constraints already in place.  Rows that others refer to are never deleted,
 * but for those of "policy", "watch" and "session".
 */

-- This row is not dumped, so a restored copy is another installation: it neither touches
-- the original's Spark sessions nor acts on its policies.
CREATE TABLE fabric_private.installation (
    installation_id uuid NOT NULL DEFAULT gen_random_uuid(),
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row)
);

INSERT INTO fabric_private.installation DEFAULT VALUES;

-- Without DISTINCT, pg_write_all_data could change the catalog through it.
CREATE VIEW fabric_private.this_database AS
SELECT DISTINCT oid FROM pg_database WHERE datname = current_database();

/*
 * The database in which a call first asked something of the workers.  Until then they rest, as
 * a restore may be filling the tables, and the database is a harmless template.  It has no key,
 * so that two first calls do not wait for each other.
 */
CREATE TABLE fabric_private.activation (
    database_oid oid NOT NULL
);

-- What starts the name of everything that this database leaves in Fabric.
CREATE FUNCTION fabric_private.name_prefix() RETURNS text
    LANGUAGE sql STABLE
    RETURN (SELECT format('pg-fabric-%s-%s-', left(i.installation_id::text, 8), d.oid)
            FROM fabric_private.installation i, fabric_private.this_database d);

-- A table's identity, whichever server leads to it.  Its row is also its lock.
CREATE TABLE fabric_private.lake_table (
    table_id bigserial PRIMARY KEY,
    workspace_id uuid NOT NULL,
    lakehouse_id uuid NOT NULL,
    schema_name text COLLATE "C" NOT NULL,
    relation_name text COLLATE "C" NOT NULL,
    -- Counts the times it was locked, so the runner can tell that its check is out of date.
    revision bigint NOT NULL DEFAULT 0,
    UNIQUE (lakehouse_id, workspace_id, schema_name, relation_name)
);

SELECT pg_extension_config_dump('fabric_private.lake_table', '');
SELECT pg_extension_config_dump('fabric_private.lake_table_table_id_seq', '');

CREATE FUNCTION fabric_private.epoch_ms(moment timestamptz) RETURNS bigint
    LANGUAGE sql STABLE
    RETURN (extract(epoch FROM moment) * 1000)::bigint;

CREATE FUNCTION fabric_private.ms_from_now(milliseconds bigint) RETURNS timestamptz
    LANGUAGE sql
    RETURN clock_timestamp() + milliseconds * interval '1 millisecond';

-- Never negative, and null only for null.
CREATE FUNCTION fabric_private.ms_until(moment timestamptz) RETURNS bigint
    LANGUAGE sql STRICT
    RETURN greatest(ceil(extract(epoch FROM moment - clock_timestamp()) * 1000), 0)::bigint;

-- What the lakehouses of a capacity share.
CREATE TABLE fabric_private.capacity (
    capacity_id uuid PRIMARY KEY,
    cu_hours_per_day double precision CHECK (cu_hours_per_day >= 0),  -- null is no limit
    max_sessions integer NOT NULL DEFAULT 2 CHECK (max_sessions >= 0),
    -- One for each core of a starter pool's node.
    parallel_jobs integer NOT NULL DEFAULT 8 CHECK (parallel_jobs > 0),
    -- Capacity units that an open session uses: two starter-pool nodes of four each.
    session_cu double precision NOT NULL DEFAULT 8 CHECK (session_cu > 0)
);

-- Apart from the budget, so that the runner never waits for the transaction that sets one.
CREATE TABLE fabric_private.deferral (
    capacity_id uuid PRIMARY KEY,
    deferred_until timestamptz NOT NULL
);

-- Known once a policy or a budget concerns it.  Its row is locked to change what is watched.
CREATE TABLE fabric_private.lakehouse (
    lakehouse_id uuid PRIMARY KEY,
    capacity_id uuid NOT NULL
);

-- A null server stands for all.
CREATE TABLE fabric_private.pause (
    server_name text UNIQUE NULLS NOT DISTINCT,
    reason text,
    role_name text NOT NULL,
    paused_at timestamptz NOT NULL DEFAULT now()
);

-- The installations that our rows come from.  A dump carries this table but not
-- "installation", which is how a restored copy knows what it is.
CREATE TABLE fabric_private.origin (
    installation_id uuid PRIMARY KEY
);

INSERT INTO fabric_private.origin SELECT installation_id FROM fabric_private.installation;

SELECT pg_extension_config_dump('fabric_private.capacity', '');
SELECT pg_extension_config_dump('fabric_private.lakehouse', '');
SELECT pg_extension_config_dump('fabric_private.pause', '');
SELECT pg_extension_config_dump('fabric_private.origin', '');

-- Restored from a dump, or made by CREATE DATABASE ... TEMPLATE.
CREATE VIEW fabric_private.is_restored_copy AS
SELECT EXISTS (SELECT FROM fabric_private.origin o, fabric_private.installation i
               WHERE o.installation_id <> i.installation_id
               UNION ALL
               SELECT FROM fabric_private.activation
               WHERE database_oid <> (TABLE fabric_private.this_database));

CREATE VIEW fabric_private.effective_pause AS
SELECT server_name, format('paused by %s', role_name) || coalesce(': ' || reason, '') AS reason
FROM fabric_private.pause
UNION ALL
SELECT NULL, 'paused, as a restored copy is until fabric.resume()'
WHERE (TABLE fabric_private.is_restored_copy);

-- Why the server's jobs must not start, or null.
CREATE FUNCTION fabric_private.pause_reason(server_name text) RETURNS text
    LANGUAGE sql STABLE
    RETURN (SELECT min(p.reason) FROM fabric_private.effective_pause p
            WHERE coalesce(p.server_name = pause_reason.server_name, true));

-- Fabric has refused work on this table's capacity, which is no fault of the table.
CREATE FUNCTION fabric_private.defer_capacity(table_id bigint, delay_ms bigint) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO fabric_private.deferral AS d
    SELECT l.capacity_id, fabric_private.ms_from_now(delay_ms)
    FROM fabric_private.lake_table t
    JOIN fabric_private.lakehouse l USING (lakehouse_id)
    WHERE t.table_id = defer_capacity.table_id
    ON CONFLICT (capacity_id) DO UPDATE
    SET deferred_until = greatest(d.deferred_until, excluded.deferred_until);
END;

CREATE VIEW fabric_private.deferred_lakehouse AS
SELECT lakehouse_id
FROM fabric_private.deferral
JOIN fabric_private.lakehouse USING (capacity_id)
WHERE deferred_until > statement_timestamp();

-- A workspace can move to another capacity.  Also takes the lakehouse's lock.
CREATE FUNCTION fabric_private.note_lakehouse(lakehouse_id uuid, capacity_id uuid) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    INSERT INTO fabric_private.capacity (capacity_id)
    SELECT note_lakehouse.capacity_id
    WHERE NOT EXISTS (SELECT FROM fabric_private.capacity c
                      WHERE c.capacity_id = note_lakehouse.capacity_id)
    ON CONFLICT DO NOTHING;

    INSERT INTO fabric_private.lakehouse
    VALUES (note_lakehouse.lakehouse_id, note_lakehouse.capacity_id)
    ON CONFLICT (lakehouse_id) DO UPDATE SET capacity_id = excluded.capacity_id;
END;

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

GRANT EXECUTE ON FUNCTION
    fabric.table_health, fabric.lakehouse_health, fabric.health_histogram, fabric.tables
TO fabric_reader;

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

GRANT EXECUTE ON FUNCTION fabric.table_files, fabric.table_history, fabric.table_properties
TO fabric_reader;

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

GRANT EXECUTE ON FUNCTION fabric.table_findings, fabric.partition_health TO fabric_reader;

CREATE FUNCTION fabric.doctor(server text DEFAULT NULL)
RETURNS TABLE (step text, ok boolean, detail text, fix text)
LANGUAGE c VOLATILE ROWS 16
AS 'MODULE_PATHNAME', 'pgf_sql_doctor';
COMMENT ON FUNCTION fabric.doctor IS
    'tries each step of reaching a lakehouse, and says how to mend those that fail';

GRANT EXECUTE ON FUNCTION fabric.doctor TO fabric_reader;

/*
 * A job's life.  A table runs one job at a time, in order, and so does a lane: a server
 * and a role, which is what one Spark session serves.  For the engine maintenance_job a
 * lane is a whole lakehouse, since Fabric skips a job there while another is running.
 *
 *   queued -> submitting -> running -> succeeded | failed | cancelled
 *     ^        |   ^  |       ^  |
 *     +--------+   |  v       |  +-> cancelling -> (the same three)
 *    (try later)   unknown ---+
 *
 * While submitting, the runner checks the table and waits for compute.  It then commits
 * submitted_at, and only then sends the command.  So a job with submitted_at and no
 * remote_id may or may not have reached Fabric: it is unknown, and goes back to submitting
 * only once Fabric shows that it did not.  A job that Fabric accepts and then skips is queued
 * again.  Any live state can end in failure.
 *
 * A batch takes the place of one job in its lane: small rewrites of different tables, which
 * one Livy statement runs side by side.  Its live jobs that have come equally far are
 * companions.  They wait together and are sent together, but each is checked, verified and
 * ended by itself.
 */
CREATE TABLE fabric_private.job (
    job_id bigserial PRIMARY KEY,
    table_id bigint NOT NULL,
    table_name text NOT NULL,
    server_name text NOT NULL,
    role_name text NOT NULL,
    engine text NOT NULL,
    action text NOT NULL,
    options jsonb NOT NULL,
    conditional boolean NOT NULL,
    reason text,
    time_limit interval NOT NULL,
    by_policy boolean NOT NULL DEFAULT false,
    estimated_cu_hours double precision,
    batch uuid,

    state text NOT NULL DEFAULT 'queued' CHECK (state IN (
        'queued', 'submitting', 'running', 'cancelling', 'unknown',
        'succeeded', 'failed', 'cancelled')),
    outcome text CHECK (outcome IN ('improved', 'no_effect', 'unverified')),
    detail text,
    error text,
    before jsonb,
    after jsonb,

    checked boolean NOT NULL DEFAULT false,  -- worth starting compute for
    cancel_requested boolean NOT NULL DEFAULT false,
    submissions integer NOT NULL DEFAULT 0,
    setbacks integer NOT NULL DEFAULT 0,     -- errors in a row that may pass
    was_throttled boolean NOT NULL DEFAULT false,
    session_id bigint,
    item_id uuid,                            -- the lakehouse or notebook whose job it is
    remote_id text,

    queued_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    started_at timestamptz,
    submitted_at timestamptz,
    seen_at timestamptz,                     -- its last step without an error
    finished_at timestamptz,
    next_step_at timestamptz NOT NULL DEFAULT clock_timestamp(),

    CHECK ((finished_at IS NOT NULL) = (state IN ('succeeded', 'failed', 'cancelled')))
);

CREATE INDEX job_of_table ON fabric_private.job (table_id, job_id);
CREATE INDEX job_live ON fabric_private.job (table_id, job_id) WHERE finished_at IS NULL;
CREATE INDEX job_of_session ON fabric_private.job (session_id);
CREATE INDEX job_of_instance ON fabric_private.job (remote_id) WHERE item_id IS NOT NULL;
CREATE INDEX job_of_batch ON fabric_private.job (batch) WHERE batch IS NOT NULL;
CREATE UNIQUE INDEX job_one_at_a_time ON fabric_private.job (table_id)
    WHERE finished_at IS NULL AND state <> 'queued';

-- Live jobs stay with the original, which may still be running them.
SELECT pg_extension_config_dump('fabric_private.job', 'WHERE finished_at IS NOT NULL');
SELECT pg_extension_config_dump('fabric_private.job_job_id_seq', '');

CREATE FUNCTION fabric_private.lane(
    engine text, lakehouse_id uuid, server_name text, role_name text) RETURNS text[]
    LANGUAGE sql IMMUTABLE
    RETURN CASE engine WHEN 'maintenance_job' THEN ARRAY[lakehouse_id::text]
                       ELSE ARRAY[server_name, role_name] END;

CREATE VIEW fabric_private.live_job AS
SELECT j.*, t.lakehouse_id,
       fabric_private.lane(j.engine, t.lakehouse_id, j.server_name, j.role_name),
       EXISTS (SELECT FROM fabric_private.effective_pause p
               WHERE coalesce(p.server_name = j.server_name, true)) AS is_paused
FROM fabric_private.job j
JOIN fabric_private.lake_table t USING (table_id)
WHERE j.finished_at IS NULL;

-- The jobs that occupy their lane.  An unknown one does if it may be in the others' way.
CREATE VIEW fabric_private.active_job AS
SELECT *
FROM fabric_private.live_job
WHERE state <> 'queued'
  AND (state <> 'unknown' OR session_id IS NOT NULL OR engine = 'maintenance_job');

-- The caller has locked the table, so no equal request can slip in.
CREATE FUNCTION fabric_private.enqueue(
    table_id bigint, table_name text, server_name text, role_name text, engine text,
    action text, options jsonb, conditional boolean, reason text, time_limit interval,
    OUT job_id bigint, OUT is_new boolean)
LANGUAGE plpgsql AS $$
BEGIN
    -- An equal job serves, unless a change of properties would come between the two.  If it
    -- might be called off, it has to be made firm, and only its own role may do that.
    SELECT max(j.job_id) INTO job_id
    FROM fabric_private.job j
    WHERE j.table_id = enqueue.table_id AND j.finished_at IS NULL
      AND j.submitted_at IS NULL
      AND j.action = enqueue.action AND j.options = enqueue.options
      AND (j.role_name = enqueue.role_name
           OR NOT j.by_policy AND (enqueue.conditional OR NOT j.conditional))
      AND NOT EXISTS (
          SELECT FROM fabric_private.job later
          WHERE later.table_id = j.table_id AND later.finished_at IS NULL
            AND later.job_id > j.job_id AND later.action = 'set_properties');

    is_new := job_id IS NULL;
    IF is_new THEN
        INSERT INTO fabric_private.job AS j (
            table_id, table_name, server_name, role_name, engine, action, options,
            conditional, reason, time_limit)
        VALUES (
            table_id, table_name, server_name, role_name, engine, action, options,
            conditional, reason, time_limit)
        RETURNING j.job_id INTO job_id;
    ELSE
        UPDATE fabric_private.job j
        SET conditional = j.conditional AND enqueue.conditional, by_policy = false
        WHERE j.job_id = enqueue.job_id
          AND (j.by_policy OR j.conditional AND NOT enqueue.conditional);
    END IF;
END
$$;

-- Starts the next job or batch of each free lane.  One that a user has locked is passed over.
CREATE FUNCTION fabric_private.claim_jobs() RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    -- A pause also stops what was about to be sent.
    UPDATE fabric_private.job SET state = 'queued', started_at = NULL, detail = NULL
    WHERE job_id IN (
        SELECT job_id FROM fabric_private.job
        WHERE job_id IN (SELECT job_id FROM fabric_private.live_job WHERE is_paused)
          AND started_at IS NOT NULL AND submitted_at IS NULL
        FOR NO KEY UPDATE SKIP LOCKED);

    WITH first_of_table AS (
        SELECT DISTINCT ON (table_id) *
        FROM fabric_private.live_job
        ORDER BY table_id, state = 'queued', job_id
    ), free_lane AS (
        SELECT array_agg(job_id) AS job_ids
        FROM first_of_table
        WHERE state = 'queued' AND next_step_at <= clock_timestamp() AND NOT is_paused
          AND lane NOT IN (SELECT lane FROM fabric_private.active_job)
          AND lakehouse_id NOT IN (TABLE fabric_private.deferred_lakehouse)
        GROUP BY lane
    )
    UPDATE fabric_private.job
    SET state = 'submitting', checked = false,
        started_at = coalesce(started_at, clock_timestamp())
    WHERE job_id IN (
        SELECT (SELECT j.job_id
                FROM fabric_private.job j
                JOIN fabric_private.lake_table t USING (table_id)
                WHERE j.job_id = ANY (job_ids) AND j.state = 'queued'
                ORDER BY j.job_id LIMIT 1
                FOR NO KEY UPDATE OF j SKIP LOCKED FOR SHARE OF t SKIP LOCKED)
        FROM free_lane);

    UPDATE fabric_private.job
    SET state = 'submitting', checked = false, next_step_at = joining.next_step_at,
        started_at = coalesce(started_at, clock_timestamp())
    FROM (SELECT j.job_id, first.next_step_at
          FROM fabric_private.job j
          JOIN fabric_private.lake_table t USING (table_id)
          JOIN fabric_private.job first USING (batch)
          WHERE j.finished_at IS NULL AND j.state = 'queued' AND j.next_step_at <= clock_timestamp()
            AND first.finished_at IS NULL AND first.state = 'submitting'
            AND first.submitted_at IS NULL
            -- A user's request can commit while the batch is being chosen.
            AND NOT EXISTS (SELECT FROM fabric_private.job ahead
                            WHERE ahead.table_id = j.table_id AND ahead.finished_at IS NULL
                              AND (ahead.job_id < j.job_id OR ahead.state <> 'queued'))
          FOR NO KEY UPDATE OF j SKIP LOCKED FOR SHARE OF t SKIP LOCKED) joining
    WHERE job.job_id = joining.job_id;
END;

-- Equal for companions, and for no other jobs.
CREATE FUNCTION fabric_private.company(j fabric_private.job) RETURNS text
    LANGUAGE sql STABLE
    RETURN concat_ws(' ', coalesce(j.batch::text, lpad(j.job_id::text, 19, '0')),
                     j.submitted_at IS NULL, j.remote_id);

-- Locks and returns a job's companions, except any that a user has locked.
CREATE FUNCTION fabric_private.companions(job_id bigint) RETURNS SETOF bigint
LANGUAGE sql
BEGIN ATOMIC
    SELECT other.job_id
    FROM fabric_private.job j
    JOIN fabric_private.job other USING (batch)
    WHERE j.job_id = companions.job_id AND other.job_id <> j.job_id
      AND other.finished_at IS NULL AND other.state <> 'queued'
      AND fabric_private.company(other) = fabric_private.company(j)
    FOR NO KEY UPDATE OF other SKIP LOCKED;
END;

-- What the runner needs to take a job's next step.
CREATE VIEW fabric_private.due_job AS
SELECT j.job_id, j.server_name, j.role_name, j.engine, j.action, j.options, j.conditional,
       j.error, j.before, j.checked, j.cancel_requested, j.setbacks, j.remote_id,
       j.submissions, j.by_policy, t.*, fabric_private.company(j),
       EXISTS (SELECT FROM fabric_private.job c
               WHERE (c.batch, c.session_id) = (j.batch, j.session_id) AND c.cancel_requested
                 AND fabric_private.company(c) = fabric_private.company(j)) AS statement_cancelled,
       format('%sjob-%s-%s', fabric_private.name_prefix(), j.job_id,
              j.submissions + (j.submitted_at IS NULL)::integer) AS marker,
       fabric_private.epoch_ms(j.started_at) AS started_ms,
       fabric_private.epoch_ms(j.started_at + j.time_limit) AS deadline_ms,
       fabric_private.epoch_ms(j.submitted_at) AS submitted_ms
FROM fabric_private.job j
JOIN fabric_private.lake_table t USING (table_id)
WHERE j.finished_at IS NULL AND j.state <> 'queued'
  AND j.next_step_at <= (SELECT clock_timestamp());

-- Has nobody locked the table since that revision?  Then nobody will until we commit.
CREATE FUNCTION fabric_private.pin_revision(table_id bigint, revision bigint) RETURNS boolean
    LANGUAGE sql
    RETURN EXISTS (SELECT FROM fabric_private.lake_table t
                   WHERE t.table_id = pin_revision.table_id AND t.revision = pin_revision.revision
                   FOR SHARE SKIP LOCKED);

-- False if the job was cancelled or paused, or its table locked, since the runner checked it.
CREATE FUNCTION fabric_private.commit_intent(job_id bigint, revision bigint, before jsonb)
RETURNS boolean
LANGUAGE sql
BEGIN ATOMIC
    WITH intended AS (
        UPDATE fabric_private.job j
        SET submitted_at = clock_timestamp(), submissions = submissions + 1,
            before = commit_intent.before
        WHERE j.job_id = commit_intent.job_id AND j.state = 'submitting'
          AND fabric_private.pause_reason(j.server_name) IS NULL
          AND fabric_private.pin_revision(j.table_id, commit_intent.revision)
        RETURNING j.job_id
    )
    SELECT EXISTS (TABLE intended);
END;

-- The command is known not to have arrived, or not to have run.
CREATE FUNCTION fabric_private.withdraw_intent(job_id bigint) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    UPDATE fabric_private.job j
    SET submitted_at = NULL, before = NULL, item_id = NULL, remote_id = NULL,
        state = CASE WHEN cancel_requested THEN 'cancelled' ELSE 'submitting' END,
        finished_at = CASE WHEN cancel_requested THEN clock_timestamp() END
    WHERE j.job_id = withdraw_intent.job_id AND j.finished_at IS NULL;
END;

CREATE FUNCTION fabric_private.record_submission(job_id bigint, remote_id text) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    UPDATE fabric_private.job j
    SET remote_id = record_submission.remote_id, detail = NULL, error = NULL, setbacks = 0,
        state = CASE WHEN cancel_requested THEN 'cancelling' ELSE 'running' END
    WHERE j.job_id = record_submission.job_id AND j.finished_at IS NULL;
END;

-- Schedules the next step.  A null state or detail stays as it is.
CREATE FUNCTION fabric_private.postpone_job(
    job_id bigint, delay_ms bigint, state text, detail text, error text) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    UPDATE fabric_private.job j
    SET next_step_at = fabric_private.ms_from_now(delay_ms),
        state = coalesce(postpone_job.state, j.state),
        detail = coalesce(postpone_job.detail, j.detail),
        error = postpone_job.error,
        seen_at = CASE WHEN postpone_job.error IS NULL THEN clock_timestamp() ELSE seen_at END,
        setbacks = CASE WHEN postpone_job.error IS NULL THEN 0 ELSE setbacks + 1 END
    WHERE j.job_id = postpone_job.job_id AND j.finished_at IS NULL;
END;

CREATE FUNCTION fabric_private.hold_up_companions(job_id bigint) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    UPDATE fabric_private.job c
    SET next_step_at = j.next_step_at, detail = j.detail, error = j.error, setbacks = j.setbacks,
        seen_at = j.seen_at, was_throttled = c.was_throttled OR j.was_throttled,
        state = CASE j.state WHEN 'unknown' THEN j.state ELSE c.state END
    FROM fabric_private.job j
    WHERE j.job_id = hold_up_companions.job_id
      AND c.job_id = ANY (ARRAY(SELECT fabric_private.companions(hold_up_companions.job_id)));
END;

CREATE FUNCTION fabric_private.finish_job(
    job_id bigint, state text, outcome text, detail text, error text, after jsonb) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    UPDATE fabric_private.job j
    SET state = finish_job.state, outcome = finish_job.outcome, detail = finish_job.detail,
        error = finish_job.error, after = finish_job.after, finished_at = clock_timestamp()
    WHERE j.job_id = finish_job.job_id AND j.finished_at IS NULL;
END;

CREATE FUNCTION fabric_private.request_cancel(job_id bigint) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    UPDATE fabric_private.job j
    SET cancel_requested = true, next_step_at = clock_timestamp(),
        state = CASE WHEN submitted_at IS NULL THEN 'cancelled'
                     WHEN state = 'unknown' THEN 'unknown'
                     ELSE 'cancelling' END,
        detail = CASE WHEN submitted_at IS NOT NULL THEN detail END,
        finished_at = CASE WHEN submitted_at IS NULL THEN clock_timestamp() END
    WHERE j.job_id = request_cancel.job_id AND j.finished_at IS NULL;
END;

-- A Spark session.  Its row is committed before Fabric is asked for it, so none is forgotten.
CREATE TABLE fabric_private.session (
    session_id bigserial PRIMARY KEY,
    session_name text NOT NULL
        DEFAULT fabric_private.name_prefix() || 'session-' || left(gen_random_uuid()::text, 8),
    server_name text NOT NULL,
    role_name text NOT NULL,
    workspace_id uuid NOT NULL,
    lakehouse_id uuid NOT NULL,
    remote_id text,
    pool_fallback text,
    requested_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    ready_at timestamptz,
    retired_at timestamptz,  -- from then on it takes no jobs, and is to be closed
    closed_at timestamptz,
    next_step_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

CREATE INDEX session_open ON fabric_private.session (server_name, role_name)
    WHERE closed_at IS NULL;

SELECT pg_extension_config_dump('fabric_private.session', 'WHERE closed_at IS NOT NULL');
SELECT pg_extension_config_dump('fabric_private.session_session_id_seq', '');

CREATE VIEW fabric_private.open_session AS
SELECT s.*,
       fabric_private.epoch_ms(s.requested_at) AS requested_ms,
       EXISTS (
           SELECT FROM fabric_private.active_job j
           WHERE (j.server_name, j.role_name, j.lakehouse_id, j.engine)
               = (s.server_name, s.role_name, s.lakehouse_id, 'livy')
       ) AND s.retired_at IS NULL AS is_needed
FROM fabric_private.session s
WHERE s.closed_at IS NULL;

-- Until the runner has a job or a session to see to, or null.  What is overdue must be
-- locked by a user, or waiting for a job that has a time of its own.
CREATE FUNCTION fabric_private.runner_wait_ms() RETURNS bigint
    LANGUAGE sql
    RETURN (SELECT min(greatest(fabric_private.ms_until(next_step_at), 50))
            FROM (SELECT next_step_at FROM fabric_private.job
                  WHERE finished_at IS NULL
                    AND (state <> 'queued' OR next_step_at > clock_timestamp() - interval '1 s')
                  UNION ALL
                  SELECT next_step_at FROM fabric_private.open_session WHERE NOT is_needed) due);

CREATE VIEW fabric.jobs WITH (security_barrier) AS
SELECT j.job_id, j.server_name, j.table_name, j.role_name, j.action, j.options::text, j.engine,
       j.by_policy, j.state, j.outcome, j.reason, j.detail, j.error,
       j.queued_at, j.started_at, j.submitted_at, j.finished_at,
       (j.before ->> 'version')::bigint AS version_before,
       (j.after ->> 'version')::bigint AS version_after,
       (j.before ->> 'files')::bigint AS files_before,
       (j.after ->> 'files')::bigint AS files_after,
       (j.before ->> 'bytes')::bigint AS bytes_before,
       (j.after ->> 'bytes')::bigint AS bytes_after,
       (j.before ->> 'deleted_rows')::bigint AS deleted_rows_before,
       (j.after ->> 'deleted_rows')::bigint AS deleted_rows_after,
       s.session_name, j.remote_id, s.pool_fallback
FROM fabric_private.job j
LEFT JOIN fabric_private.session s USING (session_id)
WHERE j.server_name IN (TABLE fabric_private.usable_server) OR (TABLE fabric_private.sees_all);

COMMENT ON VIEW fabric.jobs IS 'maintenance jobs, live and finished';
COMMENT ON COLUMN fabric.jobs.state IS
    'queued, submitting, running, cancelling, succeeded, failed, cancelled or unknown';
COMMENT ON COLUMN fabric.jobs.outcome IS
    'what the Delta log shows of a job that succeeded: improved, no_effect or unverified';
COMMENT ON COLUMN fabric.jobs.reason IS 'why the job was queued';
COMMENT ON COLUMN fabric.jobs.detail IS 'what the job is doing, or what it did';
COMMENT ON COLUMN fabric.jobs.error IS 'why the job failed, or what is holding it up';
COMMENT ON COLUMN fabric.jobs.pool_fallback IS
    'why Fabric started a new cluster for the job''s session, instead of using a starter pool';
GRANT SELECT ON fabric.jobs TO fabric_reader;

CREATE PROCEDURE fabric.wait(job_id bigint, timeout interval DEFAULT NULL)
    LANGUAGE c AS 'MODULE_PATHNAME', 'pgf_wait';

COMMENT ON PROCEDURE fabric.wait IS 'reports a job''s progress until it ends, and fails if it does';
GRANT EXECUTE ON PROCEDURE fabric.wait TO fabric_reader;

CREATE FUNCTION fabric.cancel(job_id bigint) RETURNS text
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'pgf_cancel';

COMMENT ON FUNCTION fabric.cancel IS 'stops a job, and returns its state';
GRANT EXECUTE ON FUNCTION fabric.cancel TO fabric_maintainer;

CREATE FUNCTION fabric.maybe_optimize(
    table_name text,
    vorder boolean DEFAULT NULL,
    zorder_by text[] DEFAULT NULL,
    partitions jsonb DEFAULT NULL,
    dry_run boolean DEFAULT false,
    then_vacuum boolean DEFAULT false
)
RETURNS TABLE (decision text, reason text, job_id bigint)
LANGUAGE c VOLATILE ROWS 1
AS 'MODULE_PATHNAME', 'pgf_sql_maybe_optimize';
COMMENT ON FUNCTION fabric.maybe_optimize IS
    'checks a table, and queues the remedy only if it will help';

CREATE FUNCTION fabric.optimize(
    table_name text,
    vorder boolean DEFAULT NULL,
    zorder_by text[] DEFAULT NULL,
    partitions jsonb DEFAULT NULL,
    "full" boolean DEFAULT false
)
RETURNS TABLE (decision text, reason text, job_id bigint)
LANGUAGE c VOLATILE ROWS 1
AS 'MODULE_PATHNAME', 'pgf_sql_optimize';
COMMENT ON FUNCTION fabric.optimize IS 'queues OPTIMIZE, whether or not it will help';

CREATE FUNCTION fabric.purge_deleted_rows(table_name text, partitions jsonb DEFAULT NULL)
RETURNS TABLE (decision text, reason text, job_id bigint)
LANGUAGE c VOLATILE ROWS 1
AS 'MODULE_PATHNAME', 'pgf_sql_purge_deleted_rows';
COMMENT ON FUNCTION fabric.purge_deleted_rows IS
    'queues REORG, which rewrites every file that has deleted rows';

CREATE FUNCTION fabric.write_checkpoint(table_name text)
RETURNS TABLE (decision text, reason text, job_id bigint)
LANGUAGE c VOLATILE ROWS 1
AS 'MODULE_PATHNAME', 'pgf_sql_write_checkpoint';
COMMENT ON FUNCTION fabric.write_checkpoint IS 'queues a checkpoint of a table''s log';

GRANT EXECUTE ON FUNCTION fabric.maybe_optimize, fabric.optimize, fabric.purge_deleted_rows,
    fabric.write_checkpoint
TO fabric_maintainer;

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

CREATE FUNCTION fabric_private.store_analysis(
    table_id bigint, delta_id text, version bigint, columns jsonb) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    DELETE FROM fabric_private.column_analysis a WHERE a.table_id = store_analysis.table_id;
    INSERT INTO fabric_private.column_analysis (
        table_id, delta_id, version, physical_name, distinct_count, avg_length, max_length)
    SELECT table_id, delta_id, version, c.*
    FROM jsonb_to_recordset(columns)
        AS c(physical_name text, distinct_count bigint, avg_length bigint, max_length bigint);
END;

CREATE FUNCTION fabric.table_statistics(table_name text)
RETURNS TABLE (
    column_name text,
    data_type text,
    is_partition boolean,
    row_count bigint,
    null_count bigint,
    least_null_count bigint,
    min_value text,
    max_value text,
    nulls_exact boolean,
    min_exact boolean,
    max_exact boolean,
    nulls_coverage double precision,
    bounds_coverage double precision,
    snapshot_version bigint,
    distinct_count bigint,
    avg_length bigint,
    max_length bigint,
    analyzed_version bigint,
    analyzed_at timestamptz
)
LANGUAGE c VOLATILE ROWS 32
AS 'MODULE_PATHNAME', 'pgf_sql_table_statistics';
COMMENT ON FUNCTION fabric.table_statistics IS
    'each column''s nulls, minimum and maximum from the Delta log, and what analyze_table found';
GRANT EXECUTE ON FUNCTION fabric.table_statistics TO fabric_reader;

CREATE FUNCTION fabric.analyze_table(table_name text)
RETURNS TABLE (decision text, reason text, job_id bigint)
LANGUAGE c VOLATILE ROWS 1
AS 'MODULE_PATHNAME', 'pgf_sql_analyze_table';
COMMENT ON FUNCTION fabric.analyze_table IS
    'queues ANALYZE TABLE, whose distinct counts and lengths table_statistics then shows';

CREATE FUNCTION fabric.recompute_statistics(table_name text, reset boolean DEFAULT false)
RETURNS TABLE (decision text, reason text, job_id bigint)
LANGUAGE c VOLATILE ROWS 1
AS 'MODULE_PATHNAME', 'pgf_sql_recompute_statistics';
COMMENT ON FUNCTION fabric.recompute_statistics IS
    'queues a recompute of the extended statistics that Fabric''s optimizer uses';

CREATE FUNCTION fabric.set_statistics(
    table_name text, collect boolean DEFAULT NULL, inject boolean DEFAULT NULL,
    indexed_columns integer DEFAULT NULL)
RETURNS TABLE (decision text, reason text, job_id bigint)
LANGUAGE c VOLATILE ROWS 1
AS 'MODULE_PATHNAME', 'pgf_sql_set_statistics';
COMMENT ON FUNCTION fabric.set_statistics IS
    'queues a change to which statistics Spark collects for a table, and whether it uses them';

GRANT EXECUTE ON FUNCTION fabric.analyze_table, fabric.recompute_statistics, fabric.set_statistics
    TO fabric_maintainer;

CREATE FUNCTION fabric.vacuum_dry_run(
    table_name text,
    retain interval DEFAULT NULL,
    mode text DEFAULT 'full',
    inventory regclass DEFAULT NULL,
    engine text DEFAULT 'native',
    lakehouse_inventory text DEFAULT NULL,
    path_like text DEFAULT NULL)
RETURNS TABLE (path text, size_bytes bigint, modified_at timestamptz, reason text)
LANGUAGE c VOLATILE
AS 'MODULE_PATHNAME', 'pgf_sql_vacuum_dry_run';
COMMENT ON FUNCTION fabric.vacuum_dry_run IS 'the files that VACUUM would delete';

CREATE FUNCTION fabric.vacuum_summary(
    table_name text,
    retain interval DEFAULT NULL,
    mode text DEFAULT 'full',
    inventory regclass DEFAULT NULL,
    engine text DEFAULT 'native',
    lakehouse_inventory text DEFAULT NULL,
    path_like text DEFAULT NULL)
RETURNS TABLE (
    file_count bigint,
    size_bytes bigint,
    retention interval,
    cutoff timestamptz,
    oldest_readable_version bigint,
    blocked_by text
)
LANGUAGE c VOLATILE ROWS 1
AS 'MODULE_PATHNAME', 'pgf_sql_vacuum_summary';
COMMENT ON FUNCTION fabric.vacuum_summary IS
    'what VACUUM would free, what it would cost in time travel, and what forbids it';

GRANT EXECUTE ON FUNCTION fabric.vacuum_dry_run, fabric.vacuum_summary TO fabric_reader;

CREATE FUNCTION fabric.vacuum(
    table_name text,
    retain interval DEFAULT NULL,
    mode text DEFAULT 'full',
    lakehouse_inventory text DEFAULT NULL,
    path_like text DEFAULT NULL,
    force boolean DEFAULT false)
RETURNS TABLE (decision text, reason text, job_id bigint)
LANGUAGE c VOLATILE ROWS 1
AS 'MODULE_PATHNAME', 'pgf_sql_vacuum';
COMMENT ON FUNCTION fabric.vacuum IS
    'queues VACUUM, if the log proves that it would delete nothing that is still promised';

CREATE FUNCTION fabric.set_retention(
    table_name text, retention interval, force boolean DEFAULT false)
RETURNS TABLE (decision text, reason text, job_id bigint)
LANGUAGE c VOLATILE ROWS 1
AS 'MODULE_PATHNAME', 'pgf_sql_set_retention';
COMMENT ON FUNCTION fabric.set_retention IS
    'queues a change of how long a table keeps removed files, and its log at least as long';

GRANT EXECUTE ON FUNCTION fabric.vacuum, fabric.set_retention TO fabric_maintainer;

-- A hold binds every server on its lakehouse.  The names only say who made it, and where.
CREATE TABLE fabric_private.hold (
    hold_id bigserial PRIMARY KEY,
    table_id bigint NOT NULL,
    table_name text NOT NULL,
    server_name text NOT NULL,
    role_name text NOT NULL,
    needed_by text NOT NULL,
    delta_id text NOT NULL,  -- from the log, to notice that the table was replaced
    version bigint NOT NULL CHECK (version >= 0),
    as_of timestamptz,       -- if the version was chosen by time
    log_expires_at timestamptz,
    created_at timestamptz NOT NULL DEFAULT now(),
    UNIQUE (table_id, needed_by, role_name, delta_id, version)
);

SELECT pg_extension_config_dump('fabric_private.hold', '');
SELECT pg_extension_config_dump('fabric_private.hold_hold_id_seq', '');

CREATE VIEW fabric_private.dated_hold AS
SELECT *, coalesce(log_expires_at < now() + interval '7 days', false) AS log_expires_soon
FROM fabric_private.hold;

CREATE VIEW fabric.holds WITH (security_barrier) AS
SELECT hold_id, server_name, table_name, needed_by, version, as_of, role_name, created_at,
       log_expires_at, log_expires_soon
FROM fabric_private.dated_hold
WHERE server_name IN (TABLE fabric_private.usable_server) OR (TABLE fabric_private.sees_all);

COMMENT ON VIEW fabric.holds IS 'versions that no vacuum may break';
COMMENT ON COLUMN fabric.holds.version IS 'this version and all later ones are held';
COMMENT ON COLUMN fabric.holds.log_expires_at IS
    'from when Spark''s log cleanup, which no hold can stop, may remove the version';
COMMENT ON COLUMN fabric.holds.log_expires_soon IS 'whether that is within a week';
GRANT SELECT ON fabric.holds TO fabric_reader;

CREATE FUNCTION fabric.add_hold(
    table_name text, needed_by text, version bigint DEFAULT NULL, as_of timestamptz DEFAULT NULL)
RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'pgf_sql_add_hold';
COMMENT ON FUNCTION fabric.add_hold IS
    'keeps every vacuum from breaking a version or a later one, and returns the hold''s id';

CREATE FUNCTION fabric.release_hold(hold_id bigint) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'pgf_sql_release_hold';
COMMENT ON FUNCTION fabric.release_hold(bigint) IS 'ends one hold, and returns 1';

CREATE FUNCTION fabric.release_hold(table_name text, needed_by text) RETURNS bigint
LANGUAGE c AS 'MODULE_PATHNAME', 'pgf_sql_release_holds';
COMMENT ON FUNCTION fabric.release_hold(text, text) IS
    'ends a consumer''s holds on a table, and returns how many there were';

GRANT EXECUTE ON FUNCTION
    fabric.add_hold, fabric.release_hold(bigint), fabric.release_hold(text, text)
TO fabric_maintainer;

-- A server as one role sees it: what the sweeper lists, and what fails as a whole.
CREATE TABLE fabric_private.source (
    source_id bigserial PRIMARY KEY,
    server_name text NOT NULL,
    role_name text NOT NULL,
    workspace_id uuid NOT NULL,
    lakehouse_id uuid NOT NULL,
    listed_at timestamptz NOT NULL DEFAULT '-infinity',  -- when its latest listing began
    listing_asked_at timestamptz NOT NULL DEFAULT '-infinity',
    swept_at timestamptz,
    listing_error text,  -- some schema could not be listed
    error text,          -- nothing could be done
    failures integer NOT NULL DEFAULT 0,
    retry_at timestamptz,
    UNIQUE (server_name, role_name, lakehouse_id)
);

CREATE TABLE fabric_private.policy (
    policy_id bigserial PRIMARY KEY,
    source_id bigint NOT NULL,
    pattern text NOT NULL UNIQUE,
    schema_part text NOT NULL,
    schema_is_wild boolean NOT NULL,
    name_part text NOT NULL,
    name_is_wild boolean NOT NULL,

    check_every interval NOT NULL,
    optimize boolean NOT NULL,
    vacuum boolean NOT NULL,
    vacuum_every interval NOT NULL,
    statistics boolean NOT NULL,
    small_file_bytes bigint,
    many_files bigint,
    deleted_share double precision,
    vorder boolean,
    zorder_by text[],
    allowed_from time,
    allowed_until time,
    time_zone text NOT NULL,
    cooldown interval NOT NULL,
    quiet_for interval NOT NULL,
    set_at timestamptz NOT NULL DEFAULT now()
);

SELECT pg_extension_config_dump('fabric_private.source', '');
SELECT pg_extension_config_dump('fabric_private.source_source_id_seq', '');
SELECT pg_extension_config_dump('fabric_private.policy', '');
SELECT pg_extension_config_dump('fabric_private.policy_policy_id_seq', '');

-- A wild part's "*" stands for any text, and letter case does not count.
CREATE FUNCTION fabric_private.matches(name text, part text, is_wild boolean) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN NOT is_wild THEN name = part
                WHEN part = '*' THEN true
                ELSE name COLLATE "default" ILIKE
                     replace(regexp_replace(part, E'[\\\\%_]', E'\\\\\\&', 'g'), '*', '%') END;

CREATE FUNCTION fabric_private.in_allowed_hours(
    allowed_from time, allowed_until time, time_zone text) RETURNS boolean
    LANGUAGE sql STABLE
    -- Subtracting from a time wraps at midnight, so a window may span it.
    RETURN allowed_from IS NULL
        OR (statement_timestamp() AT TIME ZONE time_zone)::time - allowed_from::interval
           < allowed_until - allowed_from::interval;

CREATE FUNCTION fabric_private.require(holds boolean, complaint text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF holds IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = complaint;
    END IF;
END
$$;

CREATE FUNCTION fabric_private.check_policy(p fabric_private.policy) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    SELECT fabric_private.require(holds, complaint)
    FROM (VALUES
        (p.check_every BETWEEN '1 second' AND '1 year',
         'check_every must be between 1 second and 1 year'),
        (p.vacuum_every BETWEEN '1 hour' AND '1 year',
         'vacuum_every must be between 1 hour and 1 year'),
        (p.cooldown BETWEEN '0' AND '1 year', 'cooldown must be between 0 and 1 year'),
        (p.quiet_for BETWEEN '0' AND '1 year', 'quiet_for must be between 0 and 1 year'),
        (num_nulls(p.optimize, p.vacuum, p.statistics) = 0,
         'optimize, vacuum and statistics must each be true or false'),
        (coalesce(p.small_file_bytes, 1) > 0, 'small_file_bytes must be positive'),
        (coalesce(p.many_files, 2) >= 2, 'many_files must be at least 2'),
        (coalesce(p.deleted_share, 0) >= 0 AND coalesce(p.deleted_share, 0) < 1,
         'deleted_share must be a fraction below 1, such as 0.2'),
        (array_position(p.zorder_by, NULL) IS NULL, 'zorder_by must not contain a null'),
        (num_nulls(p.allowed_from, p.allowed_until) = 2
             OR p.allowed_from + interval '0' <> p.allowed_until + interval '0',
         'give allowed_from and allowed_until as two different times, or give neither'),
        -- "+02" would be read the POSIX way, as two hours west.
        (p.time_zone !~ '^(UTC|GMT)? *[-+]?[0-9]' AND now() AT TIME ZONE p.time_zone IS NOT NULL,
         'time_zone must be a name such as Europe/Paris')
    ) rule (holds, complaint);
END;

-- Replaces any policy of the same pattern.  "fields" are its columns but for the ids.
CREATE FUNCTION fabric_private.store_policy(source_id bigint, fields jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    new_policy fabric_private.policy := jsonb_populate_record(NULL::fabric_private.policy, fields);
    old_lakehouse uuid;
BEGIN
    PERFORM fabric_private.check_policy(new_policy);
    new_policy.policy_id := nextval('fabric_private.policy_policy_id_seq');
    new_policy.source_id := source_id;
    new_policy.set_at := now();

    DELETE FROM fabric_private.policy p USING fabric_private.source s
    WHERE p.pattern = new_policy.pattern AND s.source_id = p.source_id
    RETURNING s.lakehouse_id INTO old_lakehouse;
    INSERT INTO fabric_private.policy VALUES (new_policy.*);

    -- Its server may have led elsewhere then.
    PERFORM fabric_private.reassign_policies(old_lakehouse);
END
$$;

CREATE FUNCTION fabric_private.set_policy(pattern text, fields jsonb) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'pgf_sql_set_policy';

CREATE FUNCTION fabric.set_policy(
    pattern text,
    check_every interval DEFAULT '1 hour',
    optimize boolean DEFAULT true,
    vacuum boolean DEFAULT false,
    statistics boolean DEFAULT false,
    vacuum_every interval DEFAULT '7 days',
    small_file_bytes bigint DEFAULT NULL,
    many_files bigint DEFAULT NULL,
    deleted_share double precision DEFAULT NULL,
    vorder boolean DEFAULT NULL,
    zorder_by text[] DEFAULT NULL,
    allowed_from time DEFAULT NULL,
    allowed_until time DEFAULT NULL,
    time_zone text DEFAULT current_setting('TimeZone'),
    cooldown interval DEFAULT '1 hour',
    quiet_for interval DEFAULT '0')
RETURNS bigint
LANGUAGE sql
RETURN fabric_private.set_policy(pattern, jsonb_build_object(
    'check_every', check_every, 'optimize', optimize, 'vacuum', vacuum, 'statistics', statistics,
    'vacuum_every', vacuum_every, 'small_file_bytes', small_file_bytes, 'many_files', many_files,
    'deleted_share', deleted_share, 'vorder', vorder, 'zorder_by', zorder_by,
    'allowed_from', allowed_from, 'allowed_until', allowed_until, 'time_zone', time_zone,
    'cooldown', cooldown, 'quiet_for', quiet_for));

COMMENT ON FUNCTION fabric.set_policy IS
    'has the workers look after the tables that match a pattern, and returns how many do now';

CREATE FUNCTION fabric.drop_policy(pattern text) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'pgf_sql_drop_policy';

COMMENT ON FUNCTION fabric.drop_policy IS 'ends the policies set with a pattern, and counts them';

CREATE FUNCTION fabric.attach_workspace(server text, workspace text DEFAULT NULL, prefix text DEFAULT '')
RETURNS TABLE (server_name text, lakehouse text, status text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'pgf_sql_attach_workspace';

COMMENT ON FUNCTION fabric.attach_workspace IS
    'makes a server for each lakehouse of a workspace, with the options and identity of another';

GRANT EXECUTE ON FUNCTION
    fabric_private.set_policy, fabric.set_policy, fabric.drop_policy, fabric.attach_workspace
TO fabric_maintainer;

-- A table that a policy has matched, and what its last check found.
CREATE TABLE fabric_private.watch (
    table_id bigint PRIMARY KEY,
    policy_id bigint,  -- null once it is dropped, or no policy matches it
    server_name text NOT NULL,
    table_name text NOT NULL,
    is_shortcut boolean NOT NULL,
    watched_since timestamptz NOT NULL DEFAULT now(),
    retired_at timestamptz,

    next_check_at timestamptz NOT NULL DEFAULT now(),
    checked_at timestamptz,
    recorded_at timestamptz,  -- in health_record
    failures integer NOT NULL DEFAULT 0,
    log_state text,           -- while the log's listing says the same, the rest holds
    vacuum_checked_at timestamptz,
    refusals jsonb NOT NULL DEFAULT '{}',  -- why a kind of work may not be done

    decision text NOT NULL DEFAULT 'unchecked' CHECK (decision IN (
        'unchecked', 'healthy', 'needs_work', 'skipped', 'missing', 'error')),
    reason text,
    written_at timestamptz,
    anomaly_type integer,
    anomaly text,
    snapshot_version bigint,
    file_count bigint,
    file_size_bytes bigint,
    physical_row_count bigint,
    deleted_row_count bigint,
    file_size_histogram bigint[]
) WITH (fillfactor = 50);  -- every sweep rewrites every row

CREATE INDEX watch_of_policy ON fabric_private.watch (policy_id);
CREATE INDEX watch_by_name ON fabric_private.watch (table_name);

CREATE TABLE fabric_private.health_record (
    table_id bigint NOT NULL,
    checked_at timestamptz NOT NULL,
    snapshot_version bigint,
    file_count bigint,
    file_size_bytes bigint,
    physical_row_count bigint,
    deleted_row_count bigint,
    anomaly_type integer
);

CREATE INDEX health_record_of_table ON fabric_private.health_record (table_id, checked_at);
CREATE INDEX health_record_by_age ON fabric_private.health_record (checked_at);

-- Each server's totals after the last check of a day, so that no trend has to read the above.
CREATE TABLE fabric_private.fleet_record (
    server_name text NOT NULL,
    recorded_at timestamptz NOT NULL,
    table_count bigint NOT NULL,
    file_count bigint,
    file_size_bytes bigint,
    physical_row_count bigint,
    deleted_row_count bigint
);

CREATE INDEX fleet_record_by_age ON fabric_private.fleet_record (recorded_at);

-- Work that a check found worth doing.  It becomes a job when its turn comes.
CREATE TABLE fabric_private.proposal (
    table_id bigint,
    kind text CHECK (kind IN ('layout', 'statistics', 'vacuum')),
    action text NOT NULL,
    options jsonb NOT NULL,
    conditional boolean NOT NULL,
    reason text,
    engine text NOT NULL,
    time_limit_ms bigint NOT NULL,
    files_saved bigint,
    rows_purged bigint,
    bytes_to_rewrite bigint,
    bytes_freed bigint,
    proposed_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (table_id, kind)
);

SELECT pg_extension_config_dump('fabric_private.watch', '');
SELECT pg_extension_config_dump('fabric_private.health_record', '');
SELECT pg_extension_config_dump('fabric_private.fleet_record', '');
SELECT pg_extension_config_dump('fabric_private.proposal', '');

-- An exact table name outranks an exact schema, then more letters, then a newer policy.
CREATE FUNCTION fabric_private.winning_policy(
    lakehouse_id uuid, schema_name text, relation_name text)
RETURNS TABLE (policy_id bigint, server_name text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT p.policy_id, s.server_name
    FROM fabric_private.policy p
    JOIN fabric_private.source s USING (source_id)
    WHERE s.lakehouse_id = winning_policy.lakehouse_id
      AND fabric_private.matches(schema_name, p.schema_part, p.schema_is_wild)
      AND fabric_private.matches(relation_name, p.name_part, p.name_is_wild)
    ORDER BY p.name_is_wild, p.schema_is_wild,
             length(replace(p.schema_part || p.name_part, '*', '')) DESC, p.policy_id DESC
    LIMIT 1;
END;

CREATE FUNCTION fabric_private.name_part(part text) RETURNS text
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'pgf_sql_name_part';

CREATE TYPE fabric_private.listed_table AS (
    schema_name text,
    relation_name text,
    is_shortcut boolean
);

-- Puts each of these tables under its policy, or retires it if none matches.
CREATE FUNCTION fabric_private.assign_policies(
    lakehouse_id uuid, tables fabric_private.listed_table[]) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    WITH assigned AS (
        SELECT t.*, l.is_shortcut, p.policy_id, p.server_name
        FROM unnest(tables) l
        JOIN fabric_private.lake_table t USING (schema_name, relation_name)
        LEFT JOIN fabric_private.winning_policy(t.lakehouse_id, l.schema_name, l.relation_name) p
            ON true
        WHERE t.lakehouse_id = assign_policies.lakehouse_id
    ), changed AS (
        SELECT a.*, w.table_id IS NOT NULL AS is_known
        FROM assigned a
        LEFT JOIN fabric_private.watch w USING (table_id)
        WHERE a.policy_id IS DISTINCT FROM w.policy_id OR a.is_shortcut <> w.is_shortcut
    ), withdrawn AS (
        DELETE FROM fabric_private.proposal WHERE table_id IN (SELECT table_id FROM changed)
    ), retired AS (
        UPDATE fabric_private.watch SET policy_id = NULL, retired_at = now()
        WHERE table_id IN (SELECT table_id FROM changed WHERE policy_id IS NULL)
          AND policy_id IS NOT NULL
    )
    INSERT INTO fabric_private.watch (table_id, policy_id, server_name, table_name, is_shortcut)
    SELECT table_id, policy_id, server_name,
           concat_ws('.', fabric_private.name_part(server_name),
                     fabric_private.name_part(schema_name),
                     fabric_private.name_part(relation_name)),
           is_shortcut
    FROM changed
    WHERE policy_id IS NOT NULL
    ON CONFLICT (table_id) DO UPDATE
    SET policy_id = excluded.policy_id, server_name = excluded.server_name,
        table_name = excluded.table_name, is_shortcut = excluded.is_shortcut,
        retired_at = NULL, next_check_at = now(), log_state = NULL, vacuum_checked_at = NULL,
        refusals = '{}';
END;

-- After the policies of a lakehouse have changed.  Needs no listing.
CREATE FUNCTION fabric_private.reassign_policies(lakehouse_id uuid) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    SELECT FROM fabric_private.lakehouse l
    WHERE l.lakehouse_id = reassign_policies.lakehouse_id FOR NO KEY UPDATE;

    SELECT fabric_private.assign_policies(reassign_policies.lakehouse_id, ARRAY(
        SELECT (t.schema_name, t.relation_name, w.is_shortcut)::fabric_private.listed_table
        FROM fabric_private.watch w
        JOIN fabric_private.lake_table t USING (table_id)
        WHERE t.lakehouse_id = reassign_policies.lakehouse_id AND w.policy_id IS NOT NULL));
END;

CREATE FUNCTION fabric_private.remove_policy(pattern text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    lakehouse uuid;
BEGIN
    DELETE FROM fabric_private.policy p USING fabric_private.source s
    WHERE p.pattern = remove_policy.pattern AND s.source_id = p.source_id
    RETURNING s.lakehouse_id INTO lakehouse;
    PERFORM fabric_private.reassign_policies(lakehouse);
END
$$;

/*
 * Takes in a source's listing, a JSON array of listed_table.  Only that source's own tables
 * are retired, since another identity may see more, and only if the listing is whole and no
 * later one has overtaken it.
 */
CREATE FUNCTION fabric_private.record_listing(
    source_id bigint, started_at timestamptz, listing json, error text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    tables fabric_private.listed_table[] := ARRAY(
        SELECT l FROM json_populate_recordset(NULL::fabric_private.listed_table, listing) l);
    origin fabric_private.source;
BEGIN
    UPDATE fabric_private.source s
    SET listed_at = greatest(listed_at, started_at), listing_error = record_listing.error
    WHERE s.source_id = record_listing.source_id
    RETURNING * INTO origin;

    INSERT INTO fabric_private.lake_table (workspace_id, lakehouse_id, schema_name, relation_name)
    SELECT origin.workspace_id, origin.lakehouse_id, *
    FROM (SELECT schema_name, relation_name FROM unnest(tables)
          EXCEPT
          SELECT schema_name, relation_name FROM fabric_private.lake_table
          WHERE lakehouse_id = origin.lakehouse_id) new_table
    ON CONFLICT DO NOTHING;

    PERFORM fabric_private.assign_policies(origin.lakehouse_id, tables);

    WITH retired AS (
        UPDATE fabric_private.watch SET policy_id = NULL, retired_at = now()
        WHERE record_listing.error IS NULL AND started_at = origin.listed_at
          AND table_id IN (
              SELECT table_id
              FROM fabric_private.watch JOIN fabric_private.policy p USING (policy_id)
              WHERE p.source_id = origin.source_id
              EXCEPT
              SELECT t.table_id
              FROM unnest(tables) JOIN fabric_private.lake_table t USING (schema_name, relation_name)
              WHERE t.lakehouse_id = origin.lakehouse_id)
        RETURNING table_id
    )
    DELETE FROM fabric_private.proposal WHERE table_id IN (TABLE retired);
END
$$;

-- How the recent jobs of a table have gone, whoever asked for them.
CREATE TABLE fabric_private.track_record (
    table_id bigint,
    kind text,
    ended_at timestamptz NOT NULL,
    ran_at timestamptz,  -- the same, but for jobs that their policy called off
    no_effects integer NOT NULL,  -- both since the last improvement
    failures integer NOT NULL,
    call_offs integer NOT NULL,  -- in a row, and not because the policy was changed
    PRIMARY KEY (table_id, kind)
);

SELECT pg_extension_config_dump('fabric_private.track_record', '');

CREATE FUNCTION fabric_private.kind_of(action text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN action IN ('optimize', 'purge', 'checkpoint') THEN 'layout'
                WHEN action = 'recompute_statistics' THEN 'statistics'
                WHEN action = 'vacuum' THEN 'vacuum' END;

CREATE FUNCTION fabric_private.note_job_end() RETURNS trigger
LANGUAGE plpgsql AS $$
DECLARE
    -- One that was found needless cost nothing.
    no_effect boolean := NEW.outcome IN ('no_effect', 'unverified') AND NEW.submissions > 0;
    improved boolean := NEW.outcome IS NOT DISTINCT FROM 'improved';
    called_off boolean := NEW.state = 'cancelled' AND NOT NEW.cancel_requested
                          AND NEW.submitted_at IS NULL;
    missed_its_time boolean := called_off AND EXISTS (
        SELECT FROM fabric_private.watch w JOIN fabric_private.policy p USING (policy_id)
        WHERE w.table_id = NEW.table_id AND p.set_at <= NEW.queued_at);
BEGIN
    INSERT INTO fabric_private.track_record AS r
    VALUES (NEW.table_id, fabric_private.kind_of(NEW.action), NEW.finished_at,
            CASE WHEN NOT called_off THEN NEW.finished_at END,
            (NEW.by_policy AND no_effect IS TRUE)::integer,
            (NEW.by_policy AND NEW.state = 'failed' AND NOT NEW.was_throttled)::integer,
            missed_its_time::integer)
    ON CONFLICT (table_id, kind) DO UPDATE
    SET ended_at = excluded.ended_at, ran_at = coalesce(excluded.ran_at, r.ran_at),
        no_effects = CASE WHEN improved THEN 0 ELSE r.no_effects + excluded.no_effects END,
        failures = CASE WHEN improved THEN 0 ELSE r.failures + excluded.failures END,
        call_offs = CASE WHEN missed_its_time THEN r.call_offs + 1 ELSE 0 END;
    RETURN NULL;
END
$$;

CREATE TRIGGER note_job_end AFTER UPDATE OF finished_at ON fabric_private.job
FOR EACH ROW
WHEN (OLD.finished_at IS NULL AND NEW.finished_at IS NOT NULL
      AND fabric_private.kind_of(NEW.action) IS NOT NULL)
EXECUTE FUNCTION fabric_private.note_job_end();

-- Two runs without effect or three failures earn a day off, doubling up to 32.
CREATE VIEW fabric_private.backoff AS
SELECT table_id, kind,
       ended_at + interval '1 day' * 2 ^ least(greatest(no_effects - 2, failures - 3), 5) AS until,
       CASE WHEN no_effects >= 2 THEN format('%s %s jobs had no effect', no_effects, kind)
            ELSE format('%s %s jobs failed', failures, kind) END AS cause
FROM fabric_private.track_record
WHERE no_effects >= 2 OR failures >= 3;

-- When each table is to be checked, and with what.  A job's end makes that at once.
CREATE VIEW fabric_private.pending_check AS
SELECT p.source_id, w.table_id, w.policy_id, w.is_shortcut, w.failures,
       CASE WHEN r.table_id IS NULL THEN w.next_check_at ELSE '-infinity' END AS due_at,
       CASE WHEN r.table_id IS NULL THEN w.log_state END AS log_state,
       p.vacuum AND (coalesce(greatest(w.vacuum_checked_at, v.ran_at) + p.vacuum_every < now(), true)
                     OR v.ended_at > greatest(w.vacuum_checked_at, v.ran_at)) AS vacuum
FROM fabric_private.watch w
JOIN fabric_private.policy p USING (policy_id)
LEFT JOIN (SELECT table_id, max(ended_at) AS ended_at
           FROM fabric_private.track_record GROUP BY table_id) r
    ON r.table_id = w.table_id AND r.ended_at >= w.checked_at
LEFT JOIN fabric_private.track_record v ON v.table_id = w.table_id AND v.kind = 'vacuum';

/*
 * What the sweeper has to do, a batch a row.  Whatever has failed before comes apart, as
 * "suspect", so that it can be given more time without delaying the rest.
 */
CREATE VIEW fabric_private.pending_sweep AS
WITH listing AS (
    SELECT source_id,
           CASE WHEN s.failures > 0 OR s.listed_at <= s.listing_asked_at THEN '-infinity'
                ELSE s.listed_at + min(p.check_every) END AS due_at
    FROM fabric_private.source s
    JOIN fabric_private.policy p USING (source_id)
    GROUP BY s.source_id
), work AS (
    SELECT source_id, false AS has_failed, due_at FROM listing
    UNION ALL
    SELECT source_id, failures > 0, due_at FROM fabric_private.pending_check
)
SELECT s.source_id, s.server_name, s.role_name, s.workspace_id, s.lakehouse_id, s.swept_at,
       w.has_failed OR s.failures > 0 AS suspect,
       l.due_at <= clock_timestamp() AS list_first,
       greatest(min(w.due_at), s.retry_at, now()) AS due_at
FROM work w
JOIN fabric_private.source s USING (source_id)
JOIN listing l USING (source_id)
WHERE NOT (TABLE fabric_private.is_restored_copy)
GROUP BY s.source_id, suspect, l.due_at;

CREATE FUNCTION fabric_private.due_checks(source_id bigint, suspect boolean, most integer)
RETURNS TABLE (
    table_id bigint, policy_id bigint, schema_name text, relation_name text, is_shortcut boolean,
    has_failed boolean, log_state text, optimize boolean, vacuum boolean, statistics boolean,
    may_be_held boolean, small_file_bytes bigint, many_files bigint, deleted_share double precision,
    options jsonb)
LANGUAGE sql
BEGIN ATOMIC
    SELECT c.table_id, c.policy_id, t.schema_name, t.relation_name, c.is_shortcut, c.failures > 0,
           c.log_state, p.optimize, c.vacuum, p.statistics,
           -- A held table that is gone may have been renamed, to this one.
           c.table_id IN (SELECT h.table_id FROM fabric_private.hold h) OR t.lakehouse_id IN (
               SELECT lakehouse_id
               FROM fabric_private.hold
               JOIN fabric_private.watch USING (table_id)
               JOIN fabric_private.lake_table USING (table_id)
               WHERE retired_at IS NOT NULL),
           p.small_file_bytes, p.many_files, p.deleted_share,
           jsonb_strip_nulls(jsonb_build_object('vorder', p.vorder, 'zorder_by', p.zorder_by))
    FROM fabric_private.pending_check c
    JOIN fabric_private.lake_table t USING (table_id)
    JOIN fabric_private.policy p USING (policy_id)
    WHERE c.source_id = due_checks.source_id AND c.due_at <= clock_timestamp()
      AND (suspect OR c.failures = 0)
    ORDER BY c.due_at, c.table_id
    LIMIT most;
END;

-- A failure with no error was only a first try, which is repeated with more patience.
CREATE FUNCTION fabric_private.record_sweep(source_id bigint, has_failed boolean, error text)
RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    UPDATE fabric_private.source s
    SET swept_at = clock_timestamp(), error = record_sweep.error,
        failures = CASE WHEN has_failed THEN failures + 1 ELSE 0 END,
        retry_at = CASE WHEN record_sweep.error IS NOT NULL
                        THEN now() + interval '2 s' * 2 ^ least(failures, 9) END
    WHERE s.source_id = record_sweep.source_id;
END;

-- A table's log may claim any figure, and must not make a sum overflow.
CREATE FUNCTION fabric_private.bigint_or_null(number numeric) RETURNS bigint
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN number <= 9223372036854775807 THEN number END;

-- Leaves out the servers that are failing, whose figures may no longer be true.
CREATE FUNCTION fabric_private.record_totals(checked_lakehouse uuid) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    DELETE FROM fabric_private.fleet_record WHERE recorded_at >= date_trunc('day', now(), 'UTC');

    INSERT INTO fabric_private.fleet_record
    SELECT server_name, now(), count(*),
           fabric_private.bigint_or_null(sum(file_count)),
           fabric_private.bigint_or_null(sum(file_size_bytes)),
           fabric_private.bigint_or_null(sum(physical_row_count)),
           fabric_private.bigint_or_null(sum(deleted_row_count))
    FROM fabric_private.watch
    WHERE file_count IS NOT NULL AND policy_id IN (
        SELECT policy_id FROM fabric_private.policy JOIN fabric_private.source USING (source_id)
        WHERE error IS NULL OR lakehouse_id = checked_lakehouse)
    GROUP BY server_name;
END;

/*
 * Takes in a JSON array of checks.  Each has the columns of watch that it found, with no
 * decision if the log is as it was, and "proposals" or "refusals" for the "kinds" of work that it
 * considered.  One made under a policy that has since been replaced is dropped.
 */
CREATE FUNCTION fabric_private.record_checks(lakehouse_id uuid, started_at timestamptz, checks json)
RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    SELECT FROM fabric_private.lakehouse l
    WHERE l.lakehouse_id = record_checks.lakehouse_id FOR NO KEY UPDATE;

    UPDATE fabric_private.watch w
    SET log_state = c.log_state, decision = c.decision, reason = c.reason,
        written_at = c.written_at, anomaly_type = c.anomaly_type, anomaly = c.anomaly,
        snapshot_version = c.snapshot_version, file_count = c.file_count,
        file_size_bytes = c.file_size_bytes, physical_row_count = c.physical_row_count,
        deleted_row_count = c.deleted_row_count, file_size_histogram = c.file_size_histogram,
        recorded_at = NULL
    FROM json_populate_recordset(NULL::fabric_private.watch, checks) c
    WHERE (c.table_id, c.policy_id) = (w.table_id, w.policy_id) AND c.decision IS NOT NULL;

    WITH checked AS (
        SELECT c.*, p.check_every
        FROM json_to_recordset(checks)
            AS c (table_id bigint, policy_id bigint, kinds text[], proposals json, refusals jsonb)
        JOIN fabric_private.watch USING (table_id, policy_id)
        JOIN fabric_private.policy p USING (policy_id)
    ), scheduled AS (
        UPDATE fabric_private.watch w
        SET checked_at = started_at, refusals = (w.refusals - c.kinds) || c.refusals,
            failures = CASE WHEN w.decision = 'error' THEN w.failures + 1 ELSE 0 END,
            next_check_at = CASE
                -- run_due() asked for another check while this one was under way.
                WHEN w.next_check_at BETWEEN started_at AND clock_timestamp() THEN w.next_check_at
                WHEN w.decision = 'error'
                THEN now() + least(c.check_every, interval '5 s' * 4 ^ least(w.failures, 10))
                ELSE started_at + c.check_every END,
            vacuum_checked_at = CASE WHEN 'vacuum' = ANY (c.kinds) AND w.decision <> 'error'
                THEN started_at ELSE w.vacuum_checked_at END,
            -- History gets every change, and a row a day in between.
            recorded_at = CASE WHEN w.recorded_at >= date_trunc('day', started_at, 'UTC')
                THEN w.recorded_at ELSE started_at END
        FROM checked c
        WHERE c.table_id = w.table_id
        RETURNING w.*
    ), recorded AS (
        INSERT INTO fabric_private.health_record
        SELECT table_id, checked_at, snapshot_version, file_count, file_size_bytes,
               physical_row_count, deleted_row_count, anomaly_type
        FROM scheduled
        WHERE recorded_at = checked_at AND anomaly_type IS NOT NULL
    ), proposed AS (
        INSERT INTO fabric_private.proposal
        SELECT c.table_id, p.kind, p.action, p.options, p.conditional, p.reason, p.engine,
               p.time_limit_ms, p.files_saved, p.rows_purged, p.bytes_to_rewrite, p.bytes_freed
        FROM checked c, json_populate_recordset(NULL::fabric_private.proposal, c.proposals) p
        -- It keeps its age.
        ON CONFLICT (table_id, kind) DO UPDATE
        SET action = excluded.action, options = excluded.options, reason = excluded.reason,
            engine = excluded.engine, time_limit_ms = excluded.time_limit_ms,
            files_saved = excluded.files_saved, rows_purged = excluded.rows_purged,
            bytes_to_rewrite = excluded.bytes_to_rewrite, bytes_freed = excluded.bytes_freed
        RETURNING table_id, kind
    )
    DELETE FROM fabric_private.proposal
    WHERE (table_id, kind) IN (SELECT table_id, unnest(kinds) FROM checked EXCEPT TABLE proposed);

    SELECT fabric_private.record_totals(record_checks.lakehouse_id);
END;

-- Returns whether there may be more to delete.
CREATE FUNCTION fabric_private.prune(horizon timestamptz) RETURNS boolean
LANGUAGE plpgsql AS $$
BEGIN
    -- The last job of each sort that succeeded is where later checks start from.
    DELETE FROM fabric_private.job j
    WHERE j.finished_at < horizon
      AND (j.state <> 'succeeded' OR EXISTS (
          SELECT FROM fabric_private.job later
          WHERE later.table_id = j.table_id AND later.job_id > j.job_id
            AND later.action = j.action AND later.state = 'succeeded'));
    DELETE FROM fabric_private.session WHERE closed_at < horizon;
    DELETE FROM fabric_private.alert WHERE resolved_at < horizon;
    DELETE FROM fabric_private.watch WHERE retired_at < horizon;
    DELETE FROM fabric_private.fleet_record WHERE recorded_at < horizon;

    DELETE FROM fabric_private.health_record
    WHERE ctid = ANY (ARRAY(SELECT ctid FROM fabric_private.health_record
                            WHERE checked_at < horizon LIMIT 50000));
    RETURN FOUND;
END
$$;

CREATE INDEX job_billed_alone ON fabric_private.job (table_id) WHERE engine <> 'livy';

-- Fabric ends an idle session by itself.  So compute that we have lost sight of, say because
-- its server was dropped, is taken to end this long afterwards.
CREATE FUNCTION fabric_private.idle_timeout() RETURNS interval
    LANGUAGE sql IMMUTABLE RETURN interval '20 minutes';

-- Spark time that our work has been billed for.  An open session counts, busy or not.
CREATE VIEW fabric_private.compute_use AS
SELECT u.server_name, l.capacity_id, u.began_at, u.ended_at, coalesce(c.session_cu, 8) AS session_cu
FROM (SELECT server_name, lakehouse_id, ready_at AS began_at,
             -- Most are too short for their jobs to be worth looking up.
             CASE WHEN closed_at < ready_at + fabric_private.idle_timeout() THEN closed_at
                  ELSE least(closed_at, statement_timestamp(), fabric_private.idle_timeout() + (
                      SELECT greatest(s.ready_at, max(j.submitted_at), max(j.seen_at))
                      FROM fabric_private.job j WHERE j.session_id = s.session_id))
             END AS ended_at
      FROM fabric_private.session s
      WHERE ready_at IS NOT NULL
      UNION ALL
      SELECT j.server_name, t.lakehouse_id, j.submitted_at,
             least(j.finished_at, statement_timestamp(),
                   fabric_private.idle_timeout() + greatest(j.submitted_at, j.seen_at))
      FROM fabric_private.job j
      JOIN fabric_private.lake_table t USING (table_id)
      WHERE j.engine <> 'livy' AND j.submitted_at IS NOT NULL) u
LEFT JOIN fabric_private.lakehouse l USING (lakehouse_id)
LEFT JOIN fabric_private.capacity c USING (capacity_id);

CREATE FUNCTION fabric_private.cu_hours(duration interval, session_cu double precision)
    RETURNS double precision LANGUAGE sql IMMUTABLE
    RETURN date_part('epoch', duration) * session_cu / 3600;

-- What any command takes, even one that finds nothing to do.
CREATE FUNCTION fabric_private.command_time() RETURNS interval
    LANGUAGE sql IMMUTABLE RETURN interval '10 seconds';

-- A lane that cannot reach Fabric holds no session, and must not keep others from one.
CREATE VIEW fabric_private.busy_lane AS
SELECT l.capacity_id, j.lane,
       bool_or(j.setbacks = 0 OR j.submitted_at IS NOT NULL AND greatest(j.submitted_at, j.seen_at)
               > statement_timestamp() - fabric_private.idle_timeout()) AS has_session,
       bool_or(j.state <> 'queued' OR j.next_step_at <= statement_timestamp()) AS is_taken,
       sum(j.estimated_cu_hours) AS promised_cu_hours
FROM fabric_private.live_job j
JOIN fabric_private.lakehouse l USING (lakehouse_id)
WHERE NOT j.is_paused OR j.submitted_at IS NOT NULL
GROUP BY 1, 2;

CREATE VIEW fabric_private.capacity_state AS
SELECT c.*, d.deferred_until,
       coalesce(u.cu_hours, 0) AS used_cu_hours,
       coalesce(b.promised_cu_hours, 0) AS promised_cu_hours,
       coalesce(b.sessions, 0) AS sessions
FROM fabric_private.capacity c
LEFT JOIN fabric_private.deferral d
    ON d.capacity_id = c.capacity_id AND d.deferred_until > statement_timestamp()
LEFT JOIN (SELECT capacity_id, sum(fabric_private.cu_hours(
                      ended_at - greatest(began_at, now() - interval '24 hours'), session_cu))
           FROM fabric_private.compute_use
           WHERE ended_at > now() - interval '24 hours' GROUP BY capacity_id) u (capacity_id, cu_hours)
    ON u.capacity_id = c.capacity_id
LEFT JOIN (SELECT capacity_id, sum(promised_cu_hours) AS promised_cu_hours,
                  count(*) FILTER (WHERE has_session AND is_taken) AS sessions
           FROM fabric_private.busy_lane GROUP BY capacity_id) b
    ON b.capacity_id = c.capacity_id;

/*
 * Benefit is counted in files that a reader need not open.  As much is gained by purging
 * 10,000 deleted rows, or by freeing 100 MB.  Work whose effect is unknown, or is of another
 * sort, counts as ten.  The score doubles every twelve hours of waiting, so nothing starves.
 */
CREATE VIEW fabric_private.scored_proposal AS
SELECT r.*, w.table_name, w.file_count, s.server_name, s.role_name, l.capacity_id,
       fabric_private.lane(r.engine, s.lakehouse_id, s.server_name, s.role_name),
       e.cu_hours,
       (10 + coalesce(r.files_saved, 0) + coalesce(r.rows_purged, 0) / float8 '1e4'
           + coalesce(r.bytes_freed, 0) / float8 '1e8') / e.cu_hours
           * 2 ^ least(date_part('epoch', now() - r.proposed_at) / 43200, 100) AS score,
       CASE WHEN pause.reason IS NOT NULL THEN pause.reason
            WHEN s.error IS NOT NULL THEN 'its server is failing'
            WHEN r.table_id IN (SELECT table_id FROM fabric_private.job WHERE finished_at IS NULL)
                THEN 'another job of the table is under way'
            WHEN t.ended_at >= w.checked_at THEN 'the table is being checked again'
            WHEN b.until > now() THEN format('backed off until %s, as %s', b.until, b.cause)
            WHEN t.ran_at + p.cooldown > now()
                THEN format('cooling down until %s', t.ran_at + p.cooldown)
            WHEN r.kind = 'layout' AND w.written_at + p.quiet_for > now() AND p.quiet_for > '0'
                THEN format('not quiet until %s', w.written_at + p.quiet_for)
            WHEN NOT fabric_private.in_allowed_hours(p.allowed_from, p.allowed_until, p.time_zone)
                THEN format('allowed only from %s until %s, %s',
                            p.allowed_from, p.allowed_until, p.time_zone)
            WHEN e.cu_hours > c.cu_hours_per_day THEN 'it would cost more than a day''s budget'
       END AS obstacle,
       e.cu_hours > c.cu_hours_per_day AS is_unaffordable,
       -- It would leave most of a cluster idle, and is not suspected of bringing one down.
       r.engine = 'livy' AND r.action IN ('optimize', 'purge') AND w.file_count <= 100000
           AND e.cu_hours <= fabric_private.cu_hours('1 minute', c.session_cu)
           AND coalesce(t.failures, 0) = 0 AS can_share
FROM fabric_private.proposal r
JOIN fabric_private.watch w USING (table_id)
JOIN fabric_private.policy p USING (policy_id)
JOIN fabric_private.source s USING (source_id)
JOIN fabric_private.lakehouse l USING (lakehouse_id)
JOIN fabric_private.capacity c USING (capacity_id)
LEFT JOIN fabric_private.track_record t USING (table_id, kind)
LEFT JOIN fabric_private.backoff b USING (table_id, kind)
LEFT JOIN LATERAL (SELECT min(reason) AS reason FROM fabric_private.effective_pause
                   WHERE coalesce(server_name = s.server_name, true)) pause ON true
-- Spark rewrites about 50 MB a second, and opens about 50 files.
CROSS JOIN LATERAL (
    SELECT fabric_private.cu_hours(
        fabric_private.command_time() + interval '1 s' * (
            coalesce(r.bytes_to_rewrite, w.file_size_bytes, 0) / float8 '5e7'
            + coalesce(r.files_saved, 0) / float8 '50'), c.session_cu)) e (cu_hours);

-- The budget goes to work in order of rank, so cheap jobs never overtake a dear one.
CREATE VIEW fabric_private.ranked_proposal AS
WITH capacity AS MATERIALIZED (TABLE fabric_private.capacity_state)
SELECT r.*, c.max_sessions - c.sessions AS free_sessions, c.parallel_jobs,
       row_number() OVER (ORDER BY r.obstacle IS NOT NULL, r.score DESC, r.table_id, r.kind) AS rank,
       coalesce(r.obstacle, CASE
           WHEN c.deferred_until IS NOT NULL
               THEN format('Fabric has deferred the capacity until %s', c.deferred_until)
           WHEN c.used_cu_hours + c.promised_cu_hours
                + sum(r.cu_hours) FILTER (WHERE r.obstacle IS NULL) OVER (
                      PARTITION BY r.capacity_id ORDER BY r.score DESC, r.table_id, r.kind)
                > c.cu_hours_per_day
               THEN 'the day''s budget is spent, or promised to work of higher rank'
           WHEN c.max_sessions = 0 THEN 'the budget allows no session'
       END) AS waiting_for
FROM fabric_private.scored_proposal r
JOIN capacity c USING (capacity_id);

/*
 * Turns the best proposal of each free lane into a job, or into a batch with the next best
 * that can share a statement.  Doing that only when the job can start means that hours,
 * pauses and budgets are judged at the last moment.  A lane whose session is still open goes
 * first, since another would have to start one.  Returns whether there was any to choose.
 */
CREATE FUNCTION fabric_private.dispatch() RETURNS boolean
LANGUAGE plpgsql AS $$
DECLARE
    chosen record;
BEGIN
    -- This runs at every poll, and mostly nothing can start, so ranking would be wasted.
    IF NOT EXISTS (
        SELECT
        FROM (SELECT DISTINCT policy_id, engine
              FROM fabric_private.proposal JOIN fabric_private.watch USING (table_id)) r
        JOIN fabric_private.policy USING (policy_id)
        JOIN fabric_private.source s USING (source_id)
        JOIN fabric_private.lakehouse USING (lakehouse_id)
        JOIN fabric_private.capacity_state c USING (capacity_id)
        WHERE c.sessions < c.max_sessions AND fabric_private.pause_reason(s.server_name) IS NULL
          AND fabric_private.lane(r.engine, s.lakehouse_id, s.server_name, s.role_name)
              NOT IN (SELECT lane FROM fabric_private.busy_lane WHERE is_taken))
    THEN
        RETURN false;
    END IF;

    FOR chosen IN
        WITH startable AS (
            SELECT *
            FROM fabric_private.ranked_proposal
            WHERE waiting_for IS NULL
              AND lane NOT IN (SELECT lane FROM fabric_private.busy_lane WHERE is_taken)
        ), best_of_lane AS (
            SELECT lane, rank, free_sessions, parallel_jobs,
                   CASE WHEN can_share THEN gen_random_uuid() END AS batch,
                   row_number() OVER (
                       PARTITION BY capacity_id
                       ORDER BY (server_name, role_name) NOT IN (
                           SELECT server_name, role_name FROM fabric_private.session
                           WHERE closed_at IS NULL AND retired_at IS NULL), rank) AS place
            FROM (SELECT DISTINCT ON (lane) * FROM startable ORDER BY lane, rank) best
        )
        SELECT member.*, b.batch
        FROM best_of_lane b,
             LATERAL (SELECT * FROM startable s
                      WHERE s.lane = b.lane AND (s.rank = b.rank OR s.can_share AND b.batch IS NOT NULL)
                      ORDER BY s.rank LIMIT b.parallel_jobs) member
        WHERE b.place <= b.free_sessions
        ORDER BY member.rank
    LOOP
        -- A user's open transaction may be queueing for the table, or changing its policy.
        PERFORM FROM fabric_private.lake_table t JOIN fabric_private.proposal r USING (table_id)
        WHERE (table_id, r.kind) = (chosen.table_id, chosen.kind)
        FOR UPDATE OF r SKIP LOCKED FOR NO KEY UPDATE OF t SKIP LOCKED;
        CONTINUE WHEN NOT FOUND;

        DELETE FROM fabric_private.proposal WHERE (table_id, kind) = (chosen.table_id, chosen.kind);
        INSERT INTO fabric_private.job (
            table_id, table_name, server_name, role_name, engine, action, options, conditional,
            reason, time_limit, by_policy, estimated_cu_hours, batch)
        VALUES (
            chosen.table_id, chosen.table_name, chosen.server_name, chosen.role_name, chosen.engine,
            chosen.action, chosen.options, chosen.conditional, chosen.reason,
            chosen.time_limit_ms * interval '1 ms', true, chosen.cu_hours, chosen.batch);
    END LOOP;
    RETURN FOUND;
END
$$;

-- What a job's policy says now: starting Spark, or a retry, can take a long time.
CREATE VIEW fabric_private.policy_job AS
SELECT j.job_id,
       CASE WHEN p.policy_id IS NULL THEN 'no policy covers the table any more'
            WHEN p.set_at > j.queued_at THEN 'the table has a new policy'
            WHEN NOT fabric_private.in_allowed_hours(p.allowed_from, p.allowed_until, p.time_zone)
                THEN 'the allowed hours have ended'
       END AS objection,
       CASE WHEN fabric_private.kind_of(j.action) = 'layout'
            THEN (extract(epoch FROM p.quiet_for) * 1000)::bigint END AS quiet_ms
FROM fabric_private.job j
LEFT JOIN fabric_private.watch w USING (table_id)
LEFT JOIN fabric_private.policy p USING (policy_id)
WHERE j.by_policy;

CREATE TABLE fabric_private.alert (
    alert_id bigserial PRIMARY KEY,
    kind text NOT NULL,
    server_name text NOT NULL,
    table_name text,
    message text NOT NULL,
    raised_at timestamptz NOT NULL DEFAULT now(),
    resolved_at timestamptz
);

CREATE UNIQUE INDEX alert_open ON fabric_private.alert (kind, server_name, table_name)
    NULLS NOT DISTINCT WHERE resolved_at IS NULL;

SELECT pg_extension_config_dump('fabric_private.alert', '');
SELECT pg_extension_config_dump('fabric_private.alert_alert_id_seq', '');

-- Why a source's policies are not carried out, or null.
CREATE VIEW fabric_private.suspension AS
SELECT source_id,
       CASE WHEN s.server_name NOT IN (SELECT srvname::text FROM pg_foreign_server)
                THEN format('server "%s" no longer exists', s.server_name)
            WHEN s.role_name NOT IN (SELECT rolname::text FROM pg_roles)
                THEN format('role "%s" no longer exists', s.role_name)
       END AS cause
FROM fabric_private.source s;

-- All that is wrong now.  An alert is open for as long as its problem is here.
CREATE VIEW fabric_private.problem (kind, server_name, table_name, message) AS
SELECT CASE WHEN cause IS NOT NULL THEN 'policy_suspended' ELSE 'server_failing' END,
       server_name, NULL::text,
       coalesce(cause || '. Restore it under that name, or set or drop its policies.',
                error, listing_error)
FROM fabric_private.source
JOIN fabric_private.suspension USING (source_id)
WHERE coalesce(cause, error, listing_error) IS NOT NULL
  AND source_id IN (SELECT source_id FROM fabric_private.policy)
UNION ALL
SELECT 'check_failing', server_name, table_name, reason
FROM fabric_private.watch
WHERE policy_id IS NOT NULL AND failures >= 2
UNION ALL
SELECT 'backed_off', w.server_name, w.table_name,
       format('%s. See fabric.explain(); fabric.resume() tries again at once.', b.cause)
FROM fabric_private.backoff b
JOIN fabric_private.watch w USING (table_id)
WHERE w.policy_id IS NOT NULL AND (b.kind <> 'layout' OR w.decision <> 'healthy')
UNION ALL
SELECT 'called_off', w.server_name, w.table_name,
       format('%s %s jobs in a row were called off before they could start. '
              'See fabric.explain(), and widen the policy''s hours or shorten its quiet_for.',
              t.call_offs, t.kind)
FROM fabric_private.track_record t
JOIN fabric_private.watch w USING (table_id)
JOIN fabric_private.policy p USING (policy_id)
WHERE t.call_offs >= 3 AND t.ended_at > p.set_at AND (t.kind <> 'layout' OR w.decision <> 'healthy')
UNION ALL
SELECT 'over_budget', server_name, table_name,
       format('%s would cost more than a day''s budget. Raise it, or run the job by hand.', action)
FROM fabric_private.scored_proposal
WHERE is_unaffordable
UNION ALL
SELECT 'job_unknown', server_name, table_name,
       format('job %s blocks its table, since Fabric has not shown whether it arrived.', job_id)
FROM fabric_private.job
WHERE finished_at IS NULL AND state = 'unknown' AND submitted_at < now() - interval '10 minutes'
UNION ALL
SELECT 'hold_expiring', server_name, table_name,
       format('Spark''s log cleanup may soon remove version %s, which %s needs. '
              'Raise the retention with fabric.set_retention().', version, needed_by)
FROM fabric_private.dated_hold
WHERE log_expires_soon;

-- Returns the number of notifications.  Anyone may LISTEN, so they carry no name.
CREATE FUNCTION fabric_private.refresh_alerts() RETURNS bigint
LANGUAGE sql
BEGIN ATOMIC
    WITH current AS MATERIALIZED (
        SELECT kind, server_name, coalesce(table_name, '') AS table_name, min(message) AS message
        FROM fabric_private.problem
        GROUP BY 1, 2, 3
    ), paired AS (
        SELECT a.alert_id, kind, server_name, table_name, a.message AS old_message, c.message
        FROM (SELECT alert_id, kind, server_name, coalesce(table_name, '') AS table_name, message
              FROM fabric_private.alert WHERE resolved_at IS NULL) a
        FULL JOIN current c USING (kind, server_name, table_name)
    ), updated AS (
        UPDATE fabric_private.alert a
        SET message = coalesce(p.message, a.message),
            resolved_at = CASE WHEN p.message IS NULL THEN now() END
        FROM paired p
        WHERE p.alert_id = a.alert_id AND p.message IS DISTINCT FROM p.old_message
        RETURNING a.alert_id, a.resolved_at
    ), raised AS (
        INSERT INTO fabric_private.alert (kind, server_name, table_name, message)
        SELECT kind, server_name, nullif(table_name, ''), message
        FROM paired WHERE alert_id IS NULL
        RETURNING alert_id
    )
    SELECT count(pg_notify('fabric_alerts', event)::text)
    FROM (SELECT format('raised %s', alert_id) FROM raised
          UNION ALL
          SELECT format('resolved %s', alert_id) FROM updated WHERE resolved_at IS NOT NULL) e (event);
END;

CREATE VIEW fabric.alerts WITH (security_barrier) AS
SELECT alert_id, kind, server_name, table_name, message, raised_at, resolved_at
FROM fabric_private.alert
WHERE server_name IN (TABLE fabric_private.usable_server) OR (TABLE fabric_private.sees_all);

COMMENT ON VIEW fabric.alerts IS
    'what needs a person; LISTEN fabric_alerts gives "raised ID" and "resolved ID"';
COMMENT ON COLUMN fabric.alerts.kind IS
    'policy_suspended, server_failing, check_failing, backed_off, called_off, over_budget, '
    'job_unknown or hold_expiring';
COMMENT ON COLUMN fabric.alerts.resolved_at IS 'null while the problem lasts';
GRANT SELECT ON fabric.alerts TO fabric_reader;

CREATE VIEW fabric.policies WITH (security_barrier) AS
SELECT p.pattern, s.server_name, s.role_name,
       (SELECT count(*) FROM fabric_private.watch w WHERE w.policy_id = p.policy_id) AS table_count,
       extract(epoch FROM p.check_every)::bigint AS check_every_seconds,
       p.optimize, p.vacuum, p.statistics,
       extract(epoch FROM p.vacuum_every)::bigint AS vacuum_every_seconds,
       p.small_file_bytes, p.many_files, p.deleted_share, p.vorder,
       array_to_string(p.zorder_by, ', ') AS zorder_by,
       p.allowed_from, p.allowed_until, p.time_zone,
       extract(epoch FROM p.cooldown)::bigint AS cooldown_seconds,
       extract(epoch FROM p.quiet_for)::bigint AS quiet_for_seconds,
       p.set_at,
       coalesce('suspended: ' || u.cause,
                (SELECT min(e.reason) FROM fabric_private.effective_pause e
                 WHERE coalesce(e.server_name = s.server_name, true)),
                'failing: ' || s.error, 'active') AS status
FROM fabric_private.policy p
JOIN fabric_private.source s USING (source_id)
JOIN fabric_private.suspension u USING (source_id)
WHERE s.server_name IN (TABLE fabric_private.usable_server) OR (TABLE fabric_private.sees_all);

COMMENT ON VIEW fabric.policies IS 'what the background workers look after, and how';
COMMENT ON COLUMN fabric.policies.table_count IS 'tables for which this is the most specific policy';
COMMENT ON COLUMN fabric.policies.status IS 'active, or why not';

-- What was found before a server began to fail is no longer known to be true.
CREATE VIEW fabric.fleet WITH (security_barrier) AS
SELECT w.server_name, w.table_name, t.schema_name COLLATE "default",
       t.relation_name COLLATE "default" AS name, p.pattern AS policy,
       CASE WHEN s.error IS NOT NULL THEN 'error' ELSE w.decision END AS status,
       coalesce(s.error, w.reason) AS reason,
       nullif(concat_ws(' ', w.refusals ->> 'statistics', w.refusals ->> 'vacuum'), '') AS refused,
       CASE WHEN s.error IS NULL THEN w.anomaly_type END AS anomaly_type,
       CASE WHEN s.error IS NULL THEN w.anomaly END AS anomaly,
       w.snapshot_version, w.file_count, w.file_size_bytes,
       w.file_size_bytes / nullif(w.file_count, 0) AS mean_file_bytes,
       w.physical_row_count, w.deleted_row_count, w.is_shortcut,
       w.written_at, w.checked_at, w.next_check_at, r.ended_at AS last_job_at
FROM fabric_private.watch w
JOIN fabric_private.lake_table t USING (table_id)
JOIN fabric_private.policy p USING (policy_id)
JOIN fabric_private.source s USING (source_id)
LEFT JOIN (SELECT table_id, max(ended_at) AS ended_at
           FROM fabric_private.track_record GROUP BY table_id) r USING (table_id)
WHERE w.server_name IN (TABLE fabric_private.usable_server) OR (TABLE fabric_private.sees_all);

COMMENT ON VIEW fabric.fleet IS 'every table under a policy, as its last check found it';
COMMENT ON COLUMN fabric.fleet.status IS
    'unchecked, healthy, needs_work, skipped (no command would help, or none may run), missing or error';
COMMENT ON COLUMN fabric.fleet.refused IS 'why its policy''s vacuum or statistics may not run';
COMMENT ON COLUMN fabric.fleet.anomaly_type IS
    '0 none, 1 invalid statistics, 2 many deleted rows, 3 many small files, 4 no recent checkpoint';
COMMENT ON COLUMN fabric.fleet.written_at IS 'the time of its latest commit';

CREATE VIEW fabric.fleet_file_sizes WITH (security_barrier) AS
SELECT w.server_name, w.table_name, h.bin::integer, h.label AS size_range, h.file_count
FROM fabric_private.watch w,
     unnest(w.file_size_histogram, ARRAY[
         '0', '< 1 KiB', '< 16 KiB', '< 256 KiB', '< 4 MiB', '< 64 MiB', '< 1 GiB', '< 16 GiB',
         '16 GiB +']) WITH ORDINALITY h (file_count, label, bin)
WHERE w.policy_id IS NOT NULL AND w.file_size_histogram IS NOT NULL
  AND (w.server_name IN (TABLE fabric_private.usable_server) OR (TABLE fabric_private.sees_all));

COMMENT ON VIEW fabric.fleet_file_sizes IS 'the fleet''s files by size, nine rows a table';

CREATE VIEW fabric.health_history WITH (security_barrier) AS
SELECT w.server_name, w.table_name, h.checked_at, h.anomaly_type, h.snapshot_version,
       h.file_count, h.file_size_bytes, h.physical_row_count, h.deleted_row_count
FROM fabric_private.health_record h
JOIN fabric_private.watch w USING (table_id)
WHERE w.server_name IN (TABLE fabric_private.usable_server) OR (TABLE fabric_private.sees_all);

COMMENT ON VIEW fabric.health_history IS
    'each check that found a change, and each table''s first check of a day (UTC)';

CREATE VIEW fabric.fleet_history WITH (security_barrier) AS
SELECT server_name, (recorded_at AT TIME ZONE 'UTC')::date AS day, table_count, file_count,
       file_size_bytes, physical_row_count, deleted_row_count
FROM fabric_private.fleet_record
WHERE server_name IN (TABLE fabric_private.usable_server) OR (TABLE fabric_private.sees_all);

COMMENT ON VIEW fabric.fleet_history IS 'each server''s totals after the last check of a day (UTC)';
COMMENT ON COLUMN fabric.fleet_history.table_count IS 'tables under a policy whose files are known';

CREATE VIEW fabric.budgets WITH (security_barrier) AS
SELECT c.capacity_id::text, c.cu_hours_per_day, c.used_cu_hours, c.max_sessions, c.sessions,
       c.session_cu, c.parallel_jobs, c.deferred_until
FROM fabric_private.capacity_state c
WHERE (TABLE fabric_private.sees_all) OR c.capacity_id IN (
    SELECT capacity_id
    FROM fabric_private.source JOIN fabric_private.lakehouse USING (lakehouse_id)
    WHERE server_name IN (TABLE fabric_private.usable_server));

COMMENT ON VIEW fabric.budgets IS 'each capacity''s limits, and how much of them is in use';
COMMENT ON COLUMN fabric.budgets.used_cu_hours IS 'estimated, over the last 24 hours';

GRANT SELECT ON
    fabric.policies, fabric.fleet, fabric.fleet_file_sizes, fabric.fleet_history,
    fabric.health_history, fabric.budgets
TO fabric_reader;

-- A view's functions run as its reader.  These touch no table.
GRANT EXECUTE ON FUNCTION
    fabric_private.cu_hours, fabric_private.command_time, fabric_private.in_allowed_hours,
    fabric_private.idle_timeout, fabric_private.lane, fabric_private.matches
TO fabric_reader;

-- An OPTIMIZE that finds nothing to do.  We never send one, so cannot time it, and err low.
CREATE FUNCTION fabric_private.needless_command_time() RETURNS interval
    LANGUAGE sql IMMUTABLE RETURN interval '0.5 seconds';

CREATE VIEW fabric.savings WITH (security_barrier) AS
WITH recent AS (
    -- The planner can count these, unlike a series of dates, and so does not compile the query.
    SELECT (now() AT TIME ZONE 'UTC')::date - ago AS day FROM generate_series(0, 30) ago
), used AS (
    SELECT server_name, (began_at AT TIME ZONE 'UTC')::date AS day, count(*) AS sessions,
           sum(fabric_private.cu_hours(ended_at - began_at, session_cu)) AS cu_hours
    FROM fabric_private.compute_use
    GROUP BY 1, 2
), watched AS (
    SELECT w.server_name, day, sum(w.table_count)::bigint AS table_count,
           max(w.session_cu) AS session_cu
    FROM (SELECT w.server_name, c.session_cu, count(*) AS table_count,
                 (w.watched_since AT TIME ZONE 'UTC')::date AS first_day,
                 (coalesce(w.retired_at, now()) AT TIME ZONE 'UTC')::date AS last_day
          FROM fabric_private.watch w
          JOIN fabric_private.lake_table USING (table_id)
          JOIN fabric_private.lakehouse USING (lakehouse_id)
          JOIN fabric_private.capacity c USING (capacity_id)
          WHERE NOT w.is_shortcut AND w.decision <> 'missing'
          GROUP BY 1, 2, 4, 5) w
    JOIN recent ON day BETWEEN first_day AND last_day
    GROUP BY 1, 2
), rewritten AS (
    SELECT server_name, day, count(*) AS table_count, sum(longest) AS duration
    FROM (SELECT table_id, (submitted_at AT TIME ZONE 'UTC')::date AS day,
                 max(finished_at - submitted_at) AS longest
          FROM fabric_private.job
          WHERE outcome = 'improved' AND action IN ('optimize', 'purge')
            AND submitted_at > now() - interval '32 days'
          GROUP BY 1, 2) each_table
    JOIN fabric_private.watch USING (table_id)
    GROUP BY 1, 2
)
SELECT server_name, day, w.table_count, coalesce(u.sessions, 0) AS sessions,
       e.used_cu_hours, e.nightly_cu_hours, e.nightly_cu_hours - e.used_cu_hours AS saved_cu_hours,
       format('Estimates. A session uses %s CU while open. Nightly means one OPTIMIZE of each table '
              'in a shared session: the rewrites that we made that day, and %s seconds for each '
              'other table.',
              w.session_cu, date_part('epoch', fabric_private.needless_command_time())) AS assumptions
FROM watched w
LEFT JOIN used u USING (server_name, day)
LEFT JOIN rewritten r USING (server_name, day)
CROSS JOIN LATERAL (
    SELECT coalesce(u.cu_hours, 0),
           -- Rewrites that ran side by side are worth no more than their sessions.
           least(fabric_private.cu_hours(coalesce(r.duration, '0'), w.session_cu),
                 coalesce(u.cu_hours, 0))
           + fabric_private.cu_hours(greatest(w.table_count - coalesce(r.table_count, 0), 0)
                                     * fabric_private.needless_command_time(), w.session_cu)
) e (used_cu_hours, nightly_cu_hours)
WHERE server_name IN (TABLE fabric_private.usable_server) OR (TABLE fabric_private.sees_all);

COMMENT ON VIEW fabric.savings IS
    'estimated compute used on each of the last 30 days (UTC), against optimizing everything nightly';

GRANT SELECT ON fabric.savings TO fabric_reader;
GRANT EXECUTE ON FUNCTION fabric_private.needless_command_time TO fabric_reader;

CREATE TABLE fabric_private.heartbeat (
    worker text PRIMARY KEY,
    started_at timestamptz NOT NULL,
    seen_at timestamptz NOT NULL
);

-- Null if it is not running.  pg_stat_activity would hide it from most readers.
CREATE FUNCTION fabric_private.worker_pid(worker text) RETURNS integer
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'pgf_sql_worker_pid';

CREATE VIEW fabric.worker_status AS
SELECT worker,
       CASE WHEN h.seen_at IS NULL AND p.pid IS NULL THEN 'not_started'
            -- A standby has only the heartbeat to go by.
            WHEN pg_is_in_recovery() AND h.seen_at < now() - interval '5 minutes' THEN 'dead'
            WHEN NOT pg_is_in_recovery() AND p.pid IS NULL THEN 'dead'
            WHEN h.seen_at < now() - interval '30 minutes' THEN 'stuck'
            ELSE 'running' END AS status,
       p.pid, h.started_at, h.seen_at,
       (SELECT min(reason) FROM fabric_private.effective_pause WHERE server_name IS NULL) AS paused
FROM unnest(ARRAY['runner', 'sweeper']) worker
CROSS JOIN fabric_private.worker_pid(worker) p (pid)
LEFT JOIN fabric_private.heartbeat h USING (worker);

COMMENT ON VIEW fabric.worker_status IS 'this database''s two background workers';
COMMENT ON COLUMN fabric.worker_status.status IS 'running, stuck, dead or not_started';

GRANT SELECT ON fabric.worker_status TO fabric_reader;
GRANT EXECUTE ON FUNCTION fabric_private.worker_pid TO fabric_reader;

/*
 * plan() and explain() run as their caller, on views that show only the caller's servers.
 * Their bodies are parsed here, so the caller needs no right to the private schema itself.
 * Compiling their queries would take far longer than running them.
 */
CREATE FUNCTION fabric_private.read_pattern(pattern text)
RETURNS TABLE (
    server_name text, schema_part text, schema_is_wild boolean, name_part text, name_is_wild boolean)
    LANGUAGE c STABLE ROWS 1 AS 'MODULE_PATHNAME', 'pgf_sql_read_pattern';

CREATE VIEW fabric_private.visible_plan WITH (security_barrier) AS
SELECT * FROM fabric_private.ranked_proposal
WHERE server_name IN (TABLE fabric_private.usable_server) OR (TABLE fabric_private.sees_all);

-- The fleet's tables that a pattern means.  An exact spelling wins, as it does in names.
CREATE FUNCTION fabric_private.tables_like(pattern text) RETURNS SETOF fabric.fleet
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT (m.found).*
    FROM (SELECT f AS found, rank() OVER (
                 PARTITION BY f.server_name
                 ORDER BY (p.schema_is_wild OR f.schema_name = p.schema_part)
                      AND (p.name_is_wild OR f.name = p.name_part) DESC)
          FROM fabric_private.read_pattern(pattern) p
          JOIN fabric.fleet f USING (server_name)
          WHERE fabric_private.matches(lower(f.schema_name), lower(p.schema_part), p.schema_is_wild)
            AND fabric_private.matches(lower(f.name), lower(p.name_part), p.name_is_wild)) m
    WHERE m.rank = 1;
END;

CREATE FUNCTION fabric.plan(pattern text DEFAULT '*.*.*')
RETURNS TABLE (
    rank bigint, table_name text, action text, reason text, waiting_for text,
    files_before bigint, files_after bigint, bytes_to_rewrite bigint,
    estimated_cu_hours double precision, proposed_at timestamptz)
LANGUAGE sql STABLE SET jit = off
BEGIN ATOMIC
    SELECT r.rank, r.table_name, r.action, r.reason, r.waiting_for, r.file_count,
           r.file_count - r.files_saved, r.bytes_to_rewrite, r.cu_hours, r.proposed_at
    FROM fabric_private.visible_plan r
    WHERE r.table_name IN (SELECT f.table_name FROM fabric_private.tables_like(pattern) f)
    ORDER BY r.rank;
END;

COMMENT ON FUNCTION fabric.plan IS 'what the policies will run next, why, and what it waits for';

CREATE FUNCTION fabric.explain(table_name text)
RETURNS TABLE (table_name text, topic text, at timestamptz, detail text)
LANGUAGE sql STABLE SET jit = off
BEGIN ATOMIC
    WITH subject AS (SELECT * FROM fabric_private.tables_like(explain.table_name))
    SELECT e.table_name, e.topic, e.at, e.detail
    FROM (
        SELECT explain.table_name, 0, 'policy', NULL::timestamptz,
               'no policy covers a table of that name, so the workers leave it alone'
        WHERE NOT EXISTS (TABLE subject)
        UNION ALL
        SELECT f.table_name, 1, 'policy', p.set_at,
               format('%s, as %s: %s; %s', p.pattern, p.role_name,
                      coalesce(nullif(concat_ws(', ', CASE WHEN p.optimize THEN 'optimize' END,
                                                CASE WHEN p.vacuum THEN 'vacuum' END,
                                                CASE WHEN p.statistics THEN 'statistics' END), ''),
                               'watch only'),
                      p.status)
        FROM subject f JOIN fabric.policies p ON p.pattern = f.policy
        UNION ALL
        SELECT f.table_name, 2, 'last check', f.checked_at, concat_ws(': ', f.status, f.reason)
        FROM subject f
        UNION ALL
        SELECT f.table_name, 3, 'refused', NULL, f.refused FROM subject f WHERE f.refused IS NOT NULL
        UNION ALL
        SELECT f.table_name, 3, 'next check', f.next_check_at, NULL FROM subject f
        UNION ALL
        SELECT r.table_name, 4, 'planned', r.proposed_at,
               format('%s, at rank %s: %s', r.action, r.rank,
                      coalesce(r.waiting_for, 'waiting for a Spark session to be free'))
        FROM subject JOIN fabric_private.visible_plan r USING (table_name)
        UNION ALL
        SELECT a.table_name, 5, 'alert', a.raised_at, a.message
        FROM subject JOIN fabric.alerts a USING (table_name)
        WHERE a.resolved_at IS NULL
        UNION ALL
        (SELECT j.table_name, 6, format('job %s', j.job_id), j.queued_at,
                format('%s (%s): %s', j.action, j.reason,
                       concat_ws(', ', j.state, j.outcome, coalesce(j.error, j.detail)))
         FROM subject JOIN fabric.jobs j USING (table_name)
         ORDER BY j.job_id DESC LIMIT 10)
    ) e (table_name, place, topic, at, detail)
    ORDER BY e.table_name, e.place, e.at DESC;
END;

COMMENT ON FUNCTION fabric.explain IS 'why a table was or was not maintained';

GRANT SELECT ON fabric_private.visible_plan TO fabric_reader;
GRANT EXECUTE ON FUNCTION
    fabric_private.read_pattern, fabric_private.tables_like, fabric.plan, fabric.explain
TO fabric_reader;

-- Returns how many of the server's tables are due.
CREATE FUNCTION fabric_private.make_due(server_name text, everything boolean) RETURNS bigint
LANGUAGE sql
BEGIN ATOMIC
    SELECT FROM fabric_private.lakehouse JOIN fabric_private.source s USING (lakehouse_id)
    WHERE everything AND s.server_name = make_due.server_name FOR NO KEY UPDATE OF lakehouse;

    UPDATE fabric_private.source s SET listing_asked_at = clock_timestamp(), retry_at = NULL
    WHERE everything AND s.server_name = make_due.server_name;

    UPDATE fabric_private.watch w SET next_check_at = clock_timestamp()
    WHERE everything AND w.server_name = make_due.server_name AND w.policy_id IS NOT NULL;

    SELECT count(*)
    FROM fabric_private.pending_check c JOIN fabric_private.source s USING (source_id)
    WHERE s.server_name = make_due.server_name AND c.due_at <= clock_timestamp();
END;

CREATE FUNCTION fabric.run_due(everything boolean DEFAULT false) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'pgf_sql_run_due';

COMMENT ON FUNCTION fabric.run_due IS 'starts a sweep of the tables that are due, and counts them';
GRANT EXECUTE ON FUNCTION fabric.run_due TO fabric_maintainer;

CREATE FUNCTION fabric.pause(server text DEFAULT NULL, reason text DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'pgf_sql_pause';

COMMENT ON FUNCTION fabric.pause IS 'keeps the jobs of a server, or of all, from starting';

CREATE FUNCTION fabric_private.resume(server_name text) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    DELETE FROM fabric_private.pause p
    WHERE coalesce(p.server_name = resume.server_name, resume.server_name IS NULL);

    UPDATE fabric_private.track_record SET no_effects = 0, failures = 0
    WHERE no_effects + failures > 0 AND table_id IN (
        SELECT w.table_id FROM fabric_private.watch w
        WHERE coalesce(w.server_name = resume.server_name, true));

    -- A restored copy takes over from its original.
    DELETE FROM fabric_private.origin
    WHERE resume.server_name IS NULL
      AND installation_id NOT IN (SELECT installation_id FROM fabric_private.installation);

    UPDATE fabric_private.activation SET database_oid = d.oid
    FROM fabric_private.this_database d
    WHERE resume.server_name IS NULL AND database_oid <> d.oid;
END;

CREATE FUNCTION fabric.resume(server text DEFAULT NULL) RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'pgf_sql_resume';

COMMENT ON FUNCTION fabric.resume IS 'ends a pause, and lets tables that were backed off try again';

CREATE FUNCTION fabric.set_budget(
    server text, cu_hours_per_day double precision DEFAULT NULL, max_sessions integer DEFAULT 2,
    session_cu double precision DEFAULT 8, parallel_jobs integer DEFAULT 8)
RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'pgf_sql_set_budget';

COMMENT ON FUNCTION fabric.set_budget IS 'limits what policies may spend on a server''s capacity';
GRANT EXECUTE ON FUNCTION fabric.pause, fabric.resume, fabric.set_budget TO fabric_admin;

/*
 * The report runs as its caller, on the public views.  Text from a row reaches the page only
 * through html().  A function that returns markup takes markup, unless it says otherwise.
 */
CREATE FUNCTION fabric_private.html(plain text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN replace(replace(replace(replace(plain,
        '&', '&amp;'), '<', '&lt;'), '>', '&gt;'), '"', '&quot;');

CREATE FUNCTION fabric_private.html_number(number numeric, decimals integer DEFAULT 0) RETURNS text
    LANGUAGE sql STABLE
    RETURN coalesce(to_char(number, 'FM9,999,999,999,999,999,990'
                                    || rpad('.', decimals + sign(decimals)::integer, '0')),
                    '&ndash;');

CREATE FUNCTION fabric_private.html_time(moment timestamptz) RETURNS text
    LANGUAGE sql STABLE
    RETURN to_char(moment AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI');

-- Takes plain text.
CREATE FUNCTION fabric_private.html_badge(status text) RETURNS text
    LANGUAGE sql STABLE
    RETURN format('<span class="badge %s">%s</span>',
                  CASE WHEN status IN ('improved', 'running') THEN 'good'
                       WHEN status IN ('needs_work', 'no_effect', 'unverified') THEN 'poor'
                       WHEN status IN ('error', 'missing', 'failed', 'unknown', 'dead', 'stuck')
                           THEN 'bad' END,
                  fabric_private.html(replace(status, '_', ' ')));

-- Takes plain text.
CREATE FUNCTION fabric_private.html_subject(name text, remark text) RETURNS text
    LANGUAGE sql STABLE
    RETURN format('<td class="subject"><b>%s</b><small>%s</small></td>',
                  fabric_private.html(name), fabric_private.html(remark));

CREATE FUNCTION fabric_private.html_section(title text, note text, body text, if_empty text)
    RETURNS text LANGUAGE sql STABLE
    RETURN format(E'<section><h2>%s <small>%s</small></h2>\n%s</section>\n', title,
                  CASE WHEN body IS NOT NULL THEN note END,
                  coalesce(body, '<p class="empty">' || if_empty || '</p>'));

-- Null if there are no rows.
CREATE FUNCTION fabric_private.html_table(headings text, rows text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN '<table><tr>' || headings || E'</tr>\n' || rows || '</table>';

-- A bar for each bin of file sizes.  Its labels are plain text.
CREATE FUNCTION fabric_private.html_histogram(labels text[], counts numeric[]) RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT '<div class="bars sizes">' || string_agg(format(
               '<div title="%1$s: %2$s"><em>%2$s</em><i style="height:%3$s%%"></i><span>%1$s</span></div>',
               fabric_private.html(label), fabric_private.html_number(files),
               coalesce(ceil(100 * files / nullif(most, 0)), 0)), '' ORDER BY bin) || '</div>'
    FROM (SELECT *, max(files) OVER () AS most
          FROM unnest(labels, counts) WITH ORDINALITY b (label, files, bin)) b;
END;

-- A line over time, on a scale that starts at zero.  Null without two points.
CREATE FUNCTION fabric_private.html_line(times timestamptz[], heights numeric[]) RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT format('<svg viewBox="0 0 100 100" preserveAspectRatio="none">'
                  '<polygon points="0,100 %1$s 100,100"/><polyline points="%1$s"/></svg>',
                  string_agg(round(100 * x, 1) || ',' || round(100 - 100 * y, 1), ' ' ORDER BY x))
    FROM (SELECT extract(epoch FROM moment - min(moment) OVER ())
                     / nullif(extract(epoch FROM max(moment) OVER () - min(moment) OVER ()), 0),
                 coalesce(height / nullif(max(height) OVER (), 0), 0)
          FROM unnest(times, heights) p (moment, height)
          WHERE height IS NOT NULL) p (x, y)
    HAVING count(x) > 1;
END;

CREATE FUNCTION fabric_private.html_axes(chart text, top text, first_day date, last_day date)
    RETURNS text LANGUAGE sql STABLE
    RETURN '<figure><small>' || top || '</small>' || chart
           || format('<figcaption><span>%s</span><span>%s</span></figcaption></figure>',
                     to_char(first_day, 'FMDD Mon'), to_char(nullif(last_day, first_day), 'FMDD Mon'));

CREATE FUNCTION fabric_private.report_header() RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT format(E'<header><h1>Lakehouse health</h1><p>%s &middot; %s UTC %s %s</p></header>\n',
                  fabric_private.html(current_database()), fabric_private.html_time(now()),
                  string_agg('&middot; ' || worker || ' ' || fabric_private.html_badge(status),
                             ' ' ORDER BY worker),
                  '&middot; <b>' || fabric_private.html(min(paused)) || '</b>')
    FROM fabric.worker_status;
END;

CREATE FUNCTION fabric_private.report_totals() RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT '<div class="totals">' || string_agg(format(
               '<section class="%s"><b>%s</b>%s</section>', CASE WHEN tables > 0 THEN tone END,
               fabric_private.html_number(tables), label), '' ORDER BY place) || E'</div>\n'
    FROM (SELECT count(*) AS watched,
                 count(*) FILTER (WHERE status = 'healthy') AS healthy,
                 count(*) FILTER (WHERE status = 'needs_work') AS needing_work,
                 count(*) FILTER (WHERE status = 'skipped') AS skipped
          FROM fabric.fleet) f,
         LATERAL (VALUES (1, NULL, watched, 'tables under a policy'),
                         (2, 'good', healthy, 'healthy'),
                         (3, 'poor', needing_work, 'in need of work'),
                         (4, NULL, skipped, 'skipped, with a reason'),
                         (5, 'bad', watched - healthy - needing_work - skipped, 'of unknown health')
         ) total (place, tone, tables, label);
END;

CREATE FUNCTION fabric_private.report_alerts() RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT fabric_private.html_section(
        'Open alerts',
        CASE WHEN max(open) > count(*) THEN format('the newest %s of %s', count(*), max(open)) END,
        fabric_private.html_table('<th>Concerns<th>Kind<th class="n">Since', string_agg(format(
            E'<tr>%s<td><span class="badge bad">%s</span><td class="n">%s\n',
            fabric_private.html_subject(coalesce(table_name, server_name), message),
            fabric_private.html(replace(kind, '_', ' ')), fabric_private.html_time(raised_at)),
            '' ORDER BY alert_id DESC)),
        'Nothing needs a person.')
    FROM (SELECT *, count(*) OVER () AS open
          FROM fabric.alerts WHERE resolved_at IS NULL ORDER BY alert_id DESC LIMIT 20) a;
END;

-- Takes plain text.  Without statistics, the planner would read every table's history.
CREATE FUNCTION fabric_private.report_charts_of(name text) RETURNS text
LANGUAGE sql STABLE SET enable_hashjoin = off SET enable_mergejoin = off SET enable_bitmapscan = off
RETURN format('<td>%s<td>%s',
    (SELECT fabric_private.html_histogram(array_agg(size_range ORDER BY bin),
                                          array_agg(file_count::numeric ORDER BY bin))
     FROM fabric.fleet_file_sizes WHERE table_name = name),
    (SELECT fabric_private.html_line(array_agg(checked_at), array_agg(file_count::numeric))
     FROM fabric.health_history
     WHERE table_name = name AND checked_at > now() - interval '30 days'));

-- As in the ranking of work, 10,000 deleted rows weigh as much as a file.
CREATE FUNCTION fabric_private.report_worst_tables() RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH worst AS (
        SELECT *, file_count + coalesce(deleted_row_count, 0) / 1e4 AS burden
        FROM fabric.fleet
        WHERE status NOT IN ('healthy', 'unchecked') AND NOT is_shortcut
        ORDER BY burden DESC NULLS LAST, table_name LIMIT 10
    )
    SELECT fabric_private.html_section(
        'Worst tables', 'by files and deleted rows',
        fabric_private.html_table(
            '<th>Table<th>Status<th class="n">Files<th class="n">Mean size<th class="n">Deleted'
            '<th>File sizes<th>Files, 30 days',
            string_agg(format(
                E'<tr>%s<td>%s<td class="n">%s<td class="n">%s<td class="n">%s%s\n',
                fabric_private.html_subject(table_name, reason), fabric_private.html_badge(status),
                fabric_private.html_number(file_count),
                coalesce(pg_size_pretty(mean_file_bytes), '&ndash;'),
                coalesce(round(100.0 * deleted_row_count / nullif(physical_row_count, 0)) || '%',
                         '&ndash;'),
                fabric_private.report_charts_of(table_name)),
                '' ORDER BY burden DESC NULLS LAST, table_name)),
        CASE WHEN EXISTS (SELECT FROM fabric.policies) THEN 'No check has found a problem.'
             ELSE 'No table is under a policy. Begin with '
                  '<code>SELECT fabric.set_policy(''*.*.*'')</code>.' END)
    FROM worst;
END;

CREATE FUNCTION fabric_private.report_file_sizes() RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT fabric_private.html_section(
        'File sizes', fabric_private.html_number(sum(files)) || ' files',
        fabric_private.html_histogram(array_agg(size_range ORDER BY bin),
                                      array_agg(files ORDER BY bin)),
        'No table has been checked.')
    FROM (SELECT bin, size_range, sum(file_count) AS files
          FROM fabric.fleet_file_sizes GROUP BY bin, size_range) b;
END;

-- Means, since tables come and go, and a failing server's are left out.
CREATE FUNCTION fabric_private.report_trends() RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH daily AS (
        SELECT day, sum(file_count) / sum(table_count) AS files,
               sum(deleted_row_count) / sum(table_count) AS deleted_rows
        FROM fabric.fleet_history
        WHERE day >= (now() AT TIME ZONE 'UTC')::date - 30
        GROUP BY day
    )
    SELECT string_agg(section, '' ORDER BY place)
    FROM (VALUES (1, 'Files'), (2, 'Deleted rows')) trend (place, title),
         LATERAL (
             SELECT fabric_private.html_section(
                 title, 'daily mean for a table',
                 fabric_private.html_axes(
                     fabric_private.html_line(array_agg(day::timestamptz), array_agg(height)),
                     fabric_private.html_number(max(height)), min(day), max(day)),
                 'A trend needs two days of checks.')
             FROM (SELECT day, (ARRAY[files, deleted_rows])[place] FROM daily) d (day, height)
         ) s (section);
END;

CREATE FUNCTION fabric_private.report_savings() RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH savings AS (TABLE fabric.savings), daily AS (
        SELECT *, max(greatest(used, nightly)) OVER () AS most
        FROM (SELECT day, sum(used_cu_hours)::numeric, sum(nightly_cu_hours)::numeric
              FROM savings GROUP BY day) d (day, used, nightly)
    )
    SELECT fabric_private.html_section(
        'Savings',
        format('an estimated %s CU-hours used, against %s for optimizing everything nightly',
               fabric_private.html_number(sum(used), 1), fabric_private.html_number(sum(nightly), 1)),
        fabric_private.html_axes(
            '<div class="bars">' || string_agg(format(
                '<div title="%s: %s used, %s nightly"><i style="height:%s%%"></i>'
                '<i class="other" style="height:%s%%"></i></div>',
                to_char(day, 'FMDD Mon'),
                fabric_private.html_number(used, 2), fabric_private.html_number(nightly, 2),
                ceil(100 * used / nullif(most, 0)), ceil(100 * nightly / nullif(most, 0))),
                '' ORDER BY day) || '</div>',
            fabric_private.html_number(max(most), 2) || ' CU-hours a day'
                || '<span class="key"><i></i>used <i class="other"></i>nightly</span>',
            min(day), max(day))
        || (SELECT string_agg(DISTINCT '<small>' || fabric_private.html(assumptions) || '</small>', '')
            FROM savings),
        'Savings are counted from the first policy on.')
    FROM daily;
END;

CREATE FUNCTION fabric_private.report_jobs() RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT fabric_private.html_section(
        'Jobs', 'live ones, then the latest',
        fabric_private.html_table(
            '<th class="n">Job<th>Table<th>Action<th>Result<th class="n">Took<th class="n">Queued',
            string_agg(format(
                E'<tr><td class="n">%s%s<td>%s<td>%s<td class="n">%s<td class="n">%s\n', job_id,
                fabric_private.html_subject(table_name, coalesce(error, detail, reason)),
                fabric_private.html(replace(action, '_', ' ')),
                fabric_private.html_badge(coalesce(outcome, state)),
                coalesce(round(extract(epoch FROM finished_at - submitted_at)) || ' s', '&ndash;'),
                fabric_private.html_time(queued_at)), '' ORDER BY finished_at DESC, job_id)),
        'No job has been queued.')
    FROM (SELECT * FROM fabric.jobs ORDER BY finished_at DESC, job_id LIMIT 10) j;
END;

CREATE FUNCTION fabric_private.report_style() RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN $$
:root { color-scheme: light dark; --page: #f4f6f8; --card: #fff; --ink: #1b2430; --dim: #5f6b7a;
  --rule: #e1e6ec; --other: #c3ccd6; --main: #14796b; --poor: #a35f00; --bad: #be2f35 }
@media (prefers-color-scheme: dark) { :root { --page: #11161c; --card: #1a212a; --ink: #e3e8ee;
  --dim: #95a2b1; --rule: #2b3541; --other: #4a5766; --main: #4cc2ae; --poor: #e9a94b; --bad: #f47f84 } }
* { box-sizing: border-box; margin: 0; print-color-adjust: exact }
body { display: grid; gap: 14px; max-width: 1400px; margin: auto; padding: 24px;
  font: 14px/1.4 Inter, "Segoe UI", system-ui, sans-serif; color: var(--ink); background: var(--page) }
header { display: flex; flex-wrap: wrap; gap: 4px 24px; justify-content: space-between; align-items: baseline }
h1 { font-size: 24px; letter-spacing: -.02em }
h2 { margin-bottom: 10px; font-size: 15px }
h2 small { display: inline; margin-left: 6px; font-weight: 400 }
small, th, figcaption, header p, .empty, .totals, .bars { color: var(--dim) }
small, figcaption, th { font-size: 12px }
small { display: block }
.empty, h2:has(+ .empty) { display: inline }
section { padding: 14px 18px; overflow-x: auto; background: var(--card);
  border: 1px solid var(--rule); border-radius: 10px; break-inside: avoid }
.totals, .charts { display: grid; gap: 14px }
.totals { grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)) }
.charts { grid-template-columns: repeat(auto-fit, minmax(min(520px, 100%), 1fr)) }
.totals b { display: block; font-size: 28px; line-height: 1.2; color: var(--tone, var(--ink)) }
.good { --tone: var(--main) } .poor { --tone: var(--poor) } .bad { --tone: var(--bad) }
.badge { padding: 2px 9px; border-radius: 10px; font-size: 12px; font-weight: 600;
  color: var(--tone, var(--dim)); background: color-mix(in srgb, currentColor 12%, transparent) }
table { width: 100%; border-collapse: collapse }
th, td { padding: 6px 10px; text-align: left; white-space: nowrap }
th { padding-top: 0; font-weight: 500 }
td { border-top: 1px solid var(--rule) }
tr > :first-child { padding-left: 0 } tr > :last-child { padding-right: 0 }
.n { text-align: right; font-variant-numeric: tabular-nums }
.subject { width: 100%; min-width: 240px; white-space: normal; overflow-wrap: anywhere }
.subject b { font-weight: 600 }
svg { display: block; width: 100%; height: 96px; overflow: visible }
polygon { fill: var(--main); opacity: .12 }
polyline { fill: none; stroke: var(--main); stroke-width: 1.5; stroke-linejoin: round;
  vector-effect: non-scaling-stroke }
figure > small { border-bottom: 1px dashed var(--rule) }
figcaption { display: flex; justify-content: space-between; padding: 3px 0 }
i { background: var(--main) } i.other { background: var(--other) }
.key { float: right }
.key i { display: inline-block; width: 9px; height: 9px; margin: 0 4px 0 8px; border-radius: 2px }
.bars { display: flex; gap: 1%; height: 96px; border-bottom: 1px solid var(--other); font-size: 11px }
.bars div { display: flex; flex: 1; align-items: end; justify-content: center; position: relative }
.bars i { flex: 1; max-width: 48px; border-radius: 2px 2px 0 0 }
.sizes { height: 124px; margin: 30px 0 22px }
.sizes div { flex-direction: column; align-items: center; justify-content: end }
.sizes i { flex: none; width: 100% }
.sizes div:nth-child(-n+5) i { background: #e39a2d }
.sizes em { font-style: normal }
.sizes span { position: absolute; top: calc(100% + 5px); white-space: nowrap }
td svg, td .sizes { width: 90px; height: 26px; margin: 0 }
td .sizes div { background: var(--page) }
td em, td .sizes span { display: none }
$$;

-- Compiling its queries would take longer than running them, and savings has many groups.
CREATE FUNCTION fabric.report() RETURNS text
    LANGUAGE sql STABLE SET jit = off SET work_mem = '64MB'
    RETURN concat(
        E'<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n',
        '<meta http-equiv="Content-Security-Policy" ',
        E'content="default-src ''none''; style-src ''unsafe-inline''">\n',
        E'<meta name="viewport" content="width=device-width, initial-scale=1">\n',
        '<title>Lakehouse health</title><style>', fabric_private.report_style(),
        E'</style></head><body>\n',
        fabric_private.report_header(), fabric_private.report_totals(),
        fabric_private.report_alerts(), fabric_private.report_worst_tables(),
        '<div class="charts">', fabric_private.report_file_sizes(), fabric_private.report_savings(),
        fabric_private.report_trends(), '</div>', fabric_private.report_jobs(), '</body></html>');

COMMENT ON FUNCTION fabric.report IS 'the fleet''s health, jobs and savings, as one HTML page';

GRANT EXECUTE ON FUNCTION
    fabric_private.html, fabric_private.html_number, fabric_private.html_time,
    fabric_private.html_badge, fabric_private.html_subject, fabric_private.html_section,
    fabric_private.html_table, fabric_private.html_histogram, fabric_private.html_line,
    fabric_private.html_axes, fabric_private.report_header, fabric_private.report_totals,
    fabric_private.report_alerts, fabric_private.report_charts_of, fabric_private.report_worst_tables,
    fabric_private.report_file_sizes, fabric_private.report_trends, fabric_private.report_savings,
    fabric_private.report_jobs, fabric_private.report_style, fabric.report
TO fabric_reader;

-- pg_write_all_data opens every table, but whoever can write a row of ours picks the role that
-- a job runs as.  Row security would stop that too, and with it a backup role's pg_dump.
CREATE FUNCTION fabric_private.refuse_write() RETURNS trigger
LANGUAGE plpgsql AS $$
BEGIN
    RAISE insufficient_privilege USING
        MESSAGE = format('permission denied for table %s', TG_TABLE_NAME),
        HINT = 'Only the functions of the schema fabric may change it.';
END
$$;

DO $$
DECLARE
    relation regclass;
BEGIN
    FOR relation IN
        SELECT oid FROM pg_class WHERE relnamespace = 'fabric_private'::regnamespace AND relkind = 'r'
    LOOP
        EXECUTE format(
            $sql$CREATE TRIGGER refuse_write BEFORE INSERT OR UPDATE OR DELETE ON %s
                 WHEN (NOT has_schema_privilege('fabric_private', 'CREATE'))
                 EXECUTE FUNCTION fabric_private.refuse_write()$sql$, relation);
    END LOOP;
END
$$;

-- Each file above grants its objects to one of our roles.  PUBLIC has nothing.
DO $$
DECLARE
    routine regprocedure;
BEGIN
    FOR routine IN
        SELECT d.objid
        FROM pg_depend d
        JOIN pg_extension e ON d.refclassid = 'pg_extension'::regclass AND d.refobjid = e.oid
        WHERE e.extname = 'pg_fabric' AND d.deptype = 'e' AND d.classid = 'pg_proc'::regclass
    LOOP
        EXECUTE format('REVOKE ALL ON ROUTINE %s FROM PUBLIC', routine);
    END LOOP;
END
$$;
