
-- Verifying that a vacuum left every needed file, and the alerts about vacuums and
-- holds.

/*
 * A vacuum that may have deleted files has ended, or goes back to the queue.  Unless the job itself found
 * the table's files whole, the sweeper owes a check.  As a trigger, this covers every way to end.
 */
CREATE FUNCTION fabric_private.note_vacuum_end() RETURNS trigger
LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.after ? 'is_checked' AND NOT NEW.after ? 'lost' THEN
        DELETE FROM fabric_private.file_check c WHERE c.table_id = NEW.table_id;
    ELSE
        INSERT INTO fabric_private.file_check AS c (
            table_id, table_name, server_name, role_name, job_id, lost)
        VALUES (NEW.table_id, NEW.table_name, NEW.server_name, NEW.role_name, NEW.job_id,
                NEW.after ->> 'lost')
        ON CONFLICT (table_id) DO UPDATE
        SET table_name = excluded.table_name, server_name = excluded.server_name,
            role_name = excluded.role_name, job_id = excluded.job_id,
            lost = coalesce(excluded.lost, c.lost), owed_since = excluded.owed_since,
            due_at = excluded.due_at;
    END IF;
    RETURN NULL;
END
$$;

CREATE TRIGGER note_vacuum_end AFTER UPDATE OF finished_at, submitted_at ON fabric_private.job
FOR EACH ROW
WHEN (NEW.action = 'vacuum' AND OLD.finished_at IS NULL AND OLD.submitted_at IS NOT NULL
      AND CASE WHEN NEW.submitted_at IS NULL THEN OLD.remote_id IS NOT NULL OR OLD.billing = 'none'
               ELSE NEW.finished_at IS NOT NULL END)
EXECUTE FUNCTION fabric_private.note_vacuum_end();

-- The checks that are still owed, except for tables whose server has been dropped.
CREATE VIEW fabric_private.pending_file_check AS
SELECT c.*, t.workspace_id, t.lakehouse_id, t.schema_name, t.relation_name
FROM fabric_private.file_check c
JOIN fabric_private.lake_table t USING (table_id)
WHERE c.server_name IN (SELECT srvname::text FROM pg_foreign_server);

-- Stores a check's result.  A check lists storage, so retries slow down as a problem
-- lasts.
CREATE FUNCTION fabric_private.record_file_check(
    table_id bigint, job_id bigint, lost text, error text) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    DELETE FROM fabric_private.file_check c
    WHERE (c.table_id, c.job_id) = (record_file_check.table_id, record_file_check.job_id)
      AND record_file_check.lost IS NULL AND record_file_check.error IS NULL;

    UPDATE fabric_private.file_check c
    SET lost = coalesce(record_file_check.lost, c.lost), error = record_file_check.error,
        due_at = clock_timestamp()
                 + least(greatest((clock_timestamp() - c.owed_since) / 4, '2 seconds'), '15 minutes')
    WHERE (c.table_id, c.job_id) = (record_file_check.table_id, record_file_check.job_id);
END;

-- For the view "problem": promised versions that are at risk, or have lost files.
CREATE VIEW fabric_private.vacuum_problem (kind, server_name, table_name, message) AS
SELECT 'hold_expiring', server_name, table_name,
       format('Spark''s log cleanup may soon remove version %s, which %s needs. '
              'Raise the retention with fabric.set_retention().', version, needed_by)
FROM fabric_private.dated_hold
WHERE log_expires_soon
UNION ALL
SELECT 'files_lost', server_name, table_name, format('After vacuum job %s, %s', job_id, lost)
FROM fabric_private.pending_file_check
WHERE lost IS NOT NULL
UNION ALL
SELECT 'vacuum_unverified', server_name, table_name,
       format('It is not known whether vacuum job %s left every file that is needed: %s',
              job_id, error)
FROM fabric_private.pending_file_check
WHERE lost IS NULL AND error IS NOT NULL;
