
ALTER TABLE fabric_private.job
    ADD billing text NOT NULL DEFAULT 'session' CHECK (billing IN ('session', 'job', 'none')),
    ADD queue_scope text NOT NULL DEFAULT 'role' CHECK (queue_scope IN ('role', 'lakehouse', 'table')),
    ADD asked_engine text,
    ADD fallback_reason text;

ALTER TABLE fabric_private.proposal
    ADD billing text NOT NULL DEFAULT 'session',
    ADD queue_scope text NOT NULL DEFAULT 'role',
    ADD asked_engine text,
    ADD fallback_reason text,
    ADD can_batch boolean NOT NULL DEFAULT true;

-- Version 0.1.0 stored only the engine's name.  The defaults are right for its third engine.
WITH engine (name, queue_scope) AS (
    VALUES ('maintenance_job', 'lakehouse'), ('notebook', 'role')
), jobs AS (
    UPDATE fabric_private.job SET billing = 'job', queue_scope = e.queue_scope
    FROM engine e WHERE e.name = engine
)
UPDATE fabric_private.proposal SET billing = 'job', queue_scope = e.queue_scope, can_batch = false
FROM engine e WHERE e.name = engine;

DROP INDEX fabric_private.job_billed_alone;
CREATE INDEX job_billed_alone ON fabric_private.job (table_id) WHERE billing = 'job';

ALTER TABLE fabric_private.policy ADD engine text;
