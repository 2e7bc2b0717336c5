
-- What the lakehouses of a capacity share.
CREATE TABLE fabric_private.capacity (
    capacity_id uuid PRIMARY KEY,
    cu_hours_per_day double precision CHECK (cu_hours_per_day >= 0),  -- null is no limit
    max_sessions integer NOT NULL DEFAULT 2 CHECK (max_sessions >= 0),
    -- One for each core of a starter pool's node.
    parallel_jobs integer NOT NULL DEFAULT 8 CHECK (parallel_jobs > 0),
    -- Capacity units that an open session uses: two starter-pool nodes of four each.
    session_cu double precision NOT NULL DEFAULT 8 CHECK (session_cu > 0)
);

-- Apart from the budget, so that the runner never waits for the transaction that sets one.
CREATE TABLE fabric_private.deferral (
    capacity_id uuid PRIMARY KEY,
    deferred_until timestamptz NOT NULL
);

-- Known once a policy or a budget concerns it.  Its row is locked to change what is watched.
CREATE TABLE fabric_private.lakehouse (
    lakehouse_id uuid PRIMARY KEY,
    capacity_id uuid NOT NULL
);

-- A null server stands for all.
CREATE TABLE fabric_private.pause (
    server_name text UNIQUE NULLS NOT DISTINCT,
    reason text,
    role_name text NOT NULL,
    paused_at timestamptz NOT NULL DEFAULT now()
);

-- The installations that our rows come from.  A dump carries this table but not
-- "installation", which is how a restored copy knows what it is.
CREATE TABLE fabric_private.origin (
    installation_id uuid PRIMARY KEY
);

INSERT INTO fabric_private.origin SELECT installation_id FROM fabric_private.installation;

SELECT pg_extension_config_dump('fabric_private.capacity', '');
SELECT pg_extension_config_dump('fabric_private.lakehouse', '');
SELECT pg_extension_config_dump('fabric_private.pause', '');
SELECT pg_extension_config_dump('fabric_private.origin', '');
