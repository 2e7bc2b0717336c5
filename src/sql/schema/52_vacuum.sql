
-- State for proving a vacuum safe, and for verifying it afterwards.

-- A table not yet verified to have all its files since a vacuum.  See
-- vacuum/lost_files.h.
CREATE TABLE fabric_private.file_check (
    table_id bigint PRIMARY KEY,
    table_name text NOT NULL,
    server_name text NOT NULL,
    role_name text NOT NULL,
    job_id bigint NOT NULL,  -- the latest vacuum
    lost text,               -- what the last check that could be made found missing
    error text,              -- why the last check could not be made
    owed_since timestamptz NOT NULL DEFAULT clock_timestamp(),
    due_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

SELECT pg_extension_config_dump('fabric_private.file_check', '');

-- Advances with each hold on a shallow clone, which invalidates vacuum checks in
-- progress.
CREATE SEQUENCE fabric_private.clone_hold_stamp;

SELECT pg_extension_config_dump('fabric_private.clone_hold_stamp', '');

CREATE INDEX job_setting_properties ON fabric_private.job (table_id)
    WHERE action = 'set_properties';
