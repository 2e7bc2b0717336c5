
/*
 * A job's life.  A table runs one job at a time, in order, and so does a serial queue.  The
 * job's queue_scope says which queue it is in: that of its server and role, which is what one
 * Spark session serves; that of its lakehouse; or that of its table alone.
 *
 *   queued -> submitting -> running -> succeeded | failed | cancelled
 *     ^        |   ^  |       ^  |
 *     +--------+   |  v       |  +-> cancelling -> (the same three)
 *    (try later)   unknown ---+
 *
 * While submitting, a worker checks the table and waits for compute.  It then commits
 * submitted_at, and only then sends the command.  So a job with submitted_at and no
 * remote_id may or may not have reached Fabric: it is unknown, and goes back to submitting
 * only once Fabric shows that it did not.  A job that Fabric accepts and then skips is queued
 * again.  Any live state can end in failure.
 *
 * A native job goes from submitting to its end in one step, and never has a remote_id.  If its
 * worker dies, the Delta log shows whether it must run again.
 *
 * A job yields its serial queue if other jobs wait while its check or its verification is slow,
 * and whenever its verification has to be tried again.  It never yields its table.
 *
 * A batch takes the place of one job in its serial queue: small rewrites of different tables, which
 * one Livy statement runs side by side.  Its live jobs that have come equally far are
 * batch peers.  They wait together and are sent together, but each is checked, verified and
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
    retry_count integer NOT NULL DEFAULT 0,     -- errors in a row that may pass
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

    -- Copied from the engine, whose name no query tests.  See jobs/engine.h.
    billing text NOT NULL DEFAULT 'session' CHECK (billing IN ('session', 'job', 'none')),
    queue_scope text NOT NULL DEFAULT 'role' CHECK (queue_scope IN ('role', 'lakehouse', 'table')),
    asked_engine text,                       -- named by the call or the policy
    fallback_reason text,                    -- why the engine that was tried first refused

    has_yielded boolean NOT NULL DEFAULT false,  -- its serial queue, to other jobs
    keeps_turn boolean NOT NULL DEFAULT false,   -- its check is slow, but known to end
    run_state text,                              -- how the command ended, before verification
    run_message text,

    CHECK ((finished_at IS NOT NULL) = (state IN ('succeeded', 'failed', 'cancelled')))
);

CREATE INDEX job_of_table ON fabric_private.job (table_id, job_id);
CREATE INDEX job_live ON fabric_private.job (table_id, job_id) WHERE finished_at IS NULL;
CREATE INDEX job_of_session ON fabric_private.job (session_id);
CREATE INDEX job_of_instance ON fabric_private.job (remote_id) WHERE item_id IS NOT NULL;
CREATE INDEX job_of_batch ON fabric_private.job (batch) WHERE batch IS NOT NULL;
CREATE INDEX job_billed_alone ON fabric_private.job (table_id) WHERE billing = 'job';
CREATE UNIQUE INDEX job_one_at_a_time ON fabric_private.job (table_id)
    WHERE finished_at IS NULL AND state <> 'queued';

-- Live jobs stay with the original, which may still be running them.
SELECT pg_extension_config_dump('fabric_private.job', 'WHERE finished_at IS NOT NULL');
SELECT pg_extension_config_dump('fabric_private.job_job_id_seq', '');
