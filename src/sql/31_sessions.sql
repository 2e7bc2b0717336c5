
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
