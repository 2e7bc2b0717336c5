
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
