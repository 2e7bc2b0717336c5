
-- Holds: table versions that no vacuum may make unreadable.

-- A hold applies through every server on its lakehouse.  The names only record its
-- origin.
CREATE TABLE fabric_private.hold (
    hold_id bigserial PRIMARY KEY,
    table_id bigint NOT NULL,
    table_name text NOT NULL,
    server_name text NOT NULL,
    role_name text NOT NULL,
    needed_by text NOT NULL,
    delta_id text NOT NULL,  -- from the log, to notice that the table was replaced
    version bigint NOT NULL CHECK (version >= 0),
    as_of timestamptz,       -- if the version was chosen by time
    log_expires_at timestamptz,
    created_at timestamptz NOT NULL DEFAULT now(),
    only_version boolean NOT NULL DEFAULT false,  -- else all later versions too
    UNIQUE (table_id, needed_by, role_name, delta_id, version)
);

SELECT pg_extension_config_dump('fabric_private.hold', '');
SELECT pg_extension_config_dump('fabric_private.hold_hold_id_seq', '');
