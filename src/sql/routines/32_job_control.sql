
CREATE VIEW fabric.jobs WITH (security_barrier) AS
SELECT j.job_id, j.server_name, j.table_name, j.role_name, j.action, j.options::text, j.engine,
       j.by_policy, j.state, j.outcome, j.reason,
       nullif(concat_ws('; ', j.detail, 'left to Spark, since ' || j.fallback_reason), '') AS detail,
       j.error,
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

CREATE PROCEDURE fabric.wait(job_id bigint, timeout interval DEFAULT NULL)
    LANGUAGE c AS 'MODULE_PATHNAME', 'pgf_wait';

COMMENT ON PROCEDURE fabric.wait IS 'reports a job''s progress until it ends, and fails if it does';

CREATE FUNCTION fabric.cancel(job_id bigint) RETURNS text
    LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'pgf_cancel';

COMMENT ON FUNCTION fabric.cancel IS 'stops a job, and returns its state';
