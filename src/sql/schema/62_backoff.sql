
-- The record of recent jobs, by which policies back off from a table.

-- How the recent jobs of a table have gone, whoever asked for them.
CREATE TABLE fabric_private.track_record (
    table_id bigint,
    kind text,
    ended_at timestamptz NOT NULL,
    ran_at timestamptz,  -- the same, but for jobs that their policy called off
    no_effects integer NOT NULL,  -- both since the last improvement
    failures integer NOT NULL,
    call_offs integer NOT NULL,  -- in a row, and not because the policy was changed
    PRIMARY KEY (table_id, kind)
);

SELECT pg_extension_config_dump('fabric_private.track_record', '');
