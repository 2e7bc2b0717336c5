
-- What allows or forbids rewriting a table's files.

-- A risk to rewriting a table, which someone has accepted with allow_rewrites().
CREATE TABLE fabric_private.accepted_risk (
    table_id bigint PRIMARY KEY,
    delta_id text NOT NULL,  -- from the log, to notice that the table was replaced
    risk text NOT NULL CHECK (risk IN ('dataflow', 'incremental_refresh', 'unread_log')),
    role_name text NOT NULL,
    accepted_at timestamptz NOT NULL DEFAULT now()
);

-- A rewrite that changed the number of rows.  It counts while the version before it is held.
CREATE TABLE fabric_private.changed_rows (
    hold_id bigint PRIMARY KEY,
    message text NOT NULL
);

SELECT pg_extension_config_dump('fabric_private.accepted_risk', '');
SELECT pg_extension_config_dump('fabric_private.changed_rows', '');
