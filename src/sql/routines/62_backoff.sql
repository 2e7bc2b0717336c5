
-- Backing off from tables whose jobs keep failing or having no effect.

-- The kind of work by which an action's cooldown and backoff are counted, or null.
CREATE FUNCTION fabric_private.kind_of(action text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN action IN ('optimize', 'purge', 'checkpoint') THEN 'layout'
                WHEN action = 'recompute_statistics' THEN 'statistics'
                WHEN action = 'vacuum' THEN 'vacuum' END;

-- Updates the table's track_record when a job ends.
CREATE FUNCTION fabric_private.note_job_end() RETURNS trigger
LANGUAGE plpgsql AS $$
DECLARE
    -- A job that was skipped before submission cost nothing, and does not count.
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

-- After two jobs without effect or three failures, wait a day, doubling up to 32 days.
CREATE VIEW fabric_private.backoff AS
SELECT table_id, kind,
       ended_at + interval '1 day' * 2 ^ least(greatest(no_effects - 2, failures - 3), 5) AS until,
       CASE WHEN no_effects >= 2 THEN format('%s %s jobs had no effect', no_effects, kind)
            ELSE format('%s %s jobs failed', failures, kind) END AS cause
FROM fabric_private.track_record
WHERE no_effects >= 2 OR failures >= 3;
