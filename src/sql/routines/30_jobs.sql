
-- Jobs with equal results run one at a time.
CREATE FUNCTION fabric_private.serial_queue(
    queue_scope text, table_id bigint, lakehouse_id uuid, server_name text, role_name text)
    RETURNS text[] LANGUAGE sql IMMUTABLE
    RETURN CASE queue_scope WHEN 'table' THEN ARRAY[table_id::text]
                            WHEN 'lakehouse' THEN ARRAY[lakehouse_id::text]
                            ELSE ARRAY[server_name, role_name] END;

CREATE VIEW fabric_private.live_job AS
SELECT j.*, t.lakehouse_id,
       fabric_private.serial_queue(j.queue_scope, j.table_id, t.lakehouse_id, j.server_name, j.role_name),
       EXISTS (SELECT FROM fabric_private.effective_pause p
               WHERE coalesce(p.server_name = j.server_name, true)) AS is_paused
FROM fabric_private.job j
JOIN fabric_private.lake_table t USING (table_id)
WHERE j.finished_at IS NULL;

-- The jobs that occupy their serial queue.  An unknown one does if it may be in the others' way.
CREATE VIEW fabric_private.active_job AS
SELECT *
FROM fabric_private.live_job
WHERE state <> 'queued'
  AND (state <> 'unknown' OR session_id IS NOT NULL OR queue_scope = 'lakehouse');

-- The caller has locked the table, so no equal request can slip in.  "engine" has the columns
-- that pgf_write_engine() writes.
CREATE FUNCTION fabric_private.enqueue(
    table_id bigint, table_name text, server_name text, role_name text, engine jsonb,
    action text, options jsonb, conditional boolean, reason text, time_limit interval,
    OUT job_id bigint, OUT is_new boolean)
LANGUAGE plpgsql AS $$
BEGIN
    -- An equal job serves, unless a change of properties would come between the two.  If that
    -- job might be called off, it must become unconditional, which only its own role may ask.
    SELECT max(j.job_id) INTO job_id
    FROM fabric_private.job j
    WHERE j.table_id = enqueue.table_id AND j.finished_at IS NULL
      AND j.submitted_at IS NULL
      AND (j.engine, j.action, j.options) = (enqueue.engine ->> 'engine', enqueue.action, enqueue.options)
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
            conditional, reason, time_limit, billing, queue_scope, asked_engine, fallback_reason)
        SELECT enqueue.table_id, enqueue.table_name, enqueue.server_name, enqueue.role_name, e.engine,
               enqueue.action, enqueue.options, enqueue.conditional, enqueue.reason,
               enqueue.time_limit, e.billing, e.queue_scope, e.asked_engine, e.fallback_reason
        FROM jsonb_populate_record(NULL::fabric_private.job, enqueue.engine) e
        RETURNING j.job_id INTO job_id;
    ELSE
        UPDATE fabric_private.job j
        SET conditional = j.conditional AND enqueue.conditional, by_policy = false
        WHERE j.job_id = enqueue.job_id
          AND (j.by_policy OR j.conditional AND NOT enqueue.conditional);
    END IF;
END
$$;

-- Starts the next job or batch of each free serial queue.  One that a user has locked is passed over.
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
    ), free_queue AS (
        SELECT array_agg(job_id) AS job_ids
        FROM first_of_table
        WHERE state = 'queued' AND next_step_at <= clock_timestamp() AND NOT is_paused
          AND serial_queue NOT IN (SELECT serial_queue FROM fabric_private.active_job)
          AND lakehouse_id NOT IN (TABLE fabric_private.deferred_lakehouse)
        GROUP BY serial_queue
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
        FROM free_queue);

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

-- Equal for batch peers, and for no other jobs.
CREATE FUNCTION fabric_private.batch_group(j fabric_private.job) RETURNS text
    LANGUAGE sql STABLE
    RETURN concat_ws(' ', coalesce(j.batch::text, lpad(j.job_id::text, 19, '0')),
                     j.submitted_at IS NULL, j.remote_id);

-- Locks and returns a job's batch peers, except any that a user has locked.
CREATE FUNCTION fabric_private.batch_peers(job_id bigint) RETURNS SETOF bigint
LANGUAGE sql
BEGIN ATOMIC
    SELECT other.job_id
    FROM fabric_private.job j
    JOIN fabric_private.job other USING (batch)
    WHERE j.job_id = batch_peers.job_id AND other.job_id <> j.job_id
      AND other.finished_at IS NULL AND other.state <> 'queued'
      AND fabric_private.batch_group(other) = fabric_private.batch_group(j)
    FOR NO KEY UPDATE OF other SKIP LOCKED;
END;

-- What the runner needs to take a job's next step.
CREATE VIEW fabric_private.due_job AS
SELECT j.job_id, j.server_name, j.role_name, j.engine, j.action, j.options, j.conditional,
       j.error, j.before, j.checked, j.cancel_requested, j.retry_count, j.remote_id,
       j.submissions, j.by_policy, t.*, fabric_private.batch_group(j),
       EXISTS (SELECT FROM fabric_private.job c
               WHERE (c.batch, c.session_id) = (j.batch, j.session_id) AND c.cancel_requested
                 AND fabric_private.batch_group(c) = fabric_private.batch_group(j)) AS statement_cancelled,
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
    SET remote_id = record_submission.remote_id, detail = NULL, error = NULL, retry_count = 0,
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
        retry_count = CASE WHEN postpone_job.error IS NULL THEN 0 ELSE retry_count + 1 END
    WHERE j.job_id = postpone_job.job_id AND j.finished_at IS NULL;
END;

CREATE FUNCTION fabric_private.postpone_batch_peers(job_id bigint) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    UPDATE fabric_private.job c
    SET next_step_at = j.next_step_at, detail = j.detail, error = j.error, retry_count = j.retry_count,
        seen_at = j.seen_at, was_throttled = c.was_throttled OR j.was_throttled,
        state = CASE j.state WHEN 'unknown' THEN j.state ELSE c.state END
    FROM fabric_private.job j
    WHERE j.job_id = postpone_batch_peers.job_id
      AND c.job_id = ANY (ARRAY(SELECT fabric_private.batch_peers(postpone_batch_peers.job_id)));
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
