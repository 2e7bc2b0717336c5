
-- Here, since an update makes name_prefix() anew.
ALTER TABLE fabric_private.session ALTER session_name
    SET DEFAULT fabric_private.name_prefix() || 'session-' || left(gen_random_uuid()::text, 8);

CREATE VIEW fabric_private.open_session AS
SELECT s.*,
       fabric_private.epoch_ms(s.requested_at) AS requested_ms,
       EXISTS (
           SELECT FROM fabric_private.active_job j
           WHERE (j.server_name, j.role_name, j.lakehouse_id, j.billing)
               = (s.server_name, s.role_name, s.lakehouse_id, 'session')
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
