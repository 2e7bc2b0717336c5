
-- What limits the workers: budgets and deferrals by Fabric capacity, and pauses.

-- The budget that all lakehouses on one capacity share.
CREATE TABLE fabric_private.capacity (
    capacity_id uuid PRIMARY KEY,
    cu_hours_per_day double precision CHECK (cu_hours_per_day >= 0),  -- null is no limit
    max_sessions integer NOT NULL DEFAULT 2 CHECK (max_sessions >= 0),
    -- One for each core of a starter pool's node.
    parallel_jobs integer NOT NULL DEFAULT 8 CHECK (parallel_jobs > 0),
    -- Capacity units that an open session uses: two starter-pool nodes of four each.
    session_cu double precision NOT NULL DEFAULT 8 CHECK (session_cu > 0)
);

-- Until when a capacity gets no work, after Fabric refused some.  This is a table of
-- its own, so that the runner never waits for a transaction that sets a budget.
CREATE TABLE fabric_private.deferral (
    capacity_id uuid PRIMARY KEY,
    deferred_until timestamptz NOT NULL
);

-- A lakehouse that a policy or budget concerns.  Lock its row to change what is
-- watched.
CREATE TABLE fabric_private.lakehouse (
    lakehouse_id uuid PRIMARY KEY,
    capacity_id uuid NOT NULL
);

-- A pause of one server, or of all if server_name is null.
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
