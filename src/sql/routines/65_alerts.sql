
-- Raising an alert for each current problem, and resolving it when the problem ends.

-- Why a sweep scope's policies are not carried out, or null.
CREATE VIEW fabric_private.suspension AS
SELECT scope_id,
       CASE WHEN s.server_name NOT IN (SELECT srvname::text FROM pg_foreign_server)
                THEN format('server "%s" no longer exists', s.server_name)
            WHEN s.role_name NOT IN (SELECT rolname::text FROM pg_roles)
                THEN format('role "%s" no longer exists', s.role_name)
       END AS cause
FROM fabric_private.sweep_scope s;

-- All that is wrong now.  An alert is open for as long as its problem is here.
CREATE VIEW fabric_private.problem (kind, server_name, table_name, message) AS
SELECT CASE WHEN cause IS NOT NULL THEN 'policy_suspended' ELSE 'server_failing' END,
       server_name, NULL::text,
       coalesce(cause || '. Restore it under that name, or set or drop its policies.',
                error, listing_error)
FROM fabric_private.sweep_scope
JOIN fabric_private.suspension USING (scope_id)
WHERE coalesce(cause, error, listing_error) IS NOT NULL
  AND scope_id IN (SELECT scope_id FROM fabric_private.policy)
UNION ALL
SELECT 'job_unknown', server_name, table_name,
       format('job %s blocks its table, since Fabric has not shown whether it arrived.', job_id)
FROM fabric_private.job
WHERE finished_at IS NULL AND state = 'unknown' AND submitted_at < now() - interval '10 minutes'
UNION ALL TABLE fabric_private.table_problem
UNION ALL TABLE fabric_private.policy_problem
UNION ALL TABLE fabric_private.vacuum_problem;

-- Brings the alerts into step with the view "problem", and returns the number of
-- notifications.  Anyone may LISTEN, so a notification carries only the alert's id.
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
