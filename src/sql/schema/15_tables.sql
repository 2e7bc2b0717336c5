
-- The identity of this installation, and of each lakehouse table that it knows.

/*
 * No table of ours has a foreign key: a parallel pg_restore loads an extension's tables in any
 * order, with their constraints already in place.  Rows that others refer to are never deleted,
 * but for those of "policy", "watch" and "session".
 */

-- This row is not dumped, so a restored copy is another installation: it neither touches
-- the original's Spark sessions nor acts on its policies.
CREATE TABLE fabric_private.installation (
    installation_id uuid NOT NULL DEFAULT gen_random_uuid(),
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row)
);

INSERT INTO fabric_private.installation DEFAULT VALUES;

/*
 * The database in which a call first asked something of the workers.  Until then they rest, as
 * a restore may be filling the tables, and the database is a harmless template.  It has no key,
 * so that two first calls do not wait for each other.
 */
CREATE TABLE fabric_private.activation (
    database_oid oid NOT NULL
);

/*
 * A table's identity, whichever server leads to it.  Its row is also its lock.  For a table of a
 * folder server, both ids are folders_id(), and schema_name is the real path of its parent folder.
 */
CREATE TABLE fabric_private.lake_table (
    table_id bigserial PRIMARY KEY,
    workspace_id uuid NOT NULL,
    lakehouse_id uuid NOT NULL,
    schema_name text COLLATE "C" NOT NULL,
    relation_name text COLLATE "C" NOT NULL,
    -- Counts the times it was locked, so the runner can tell that its check is out of date.
    revision bigint NOT NULL DEFAULT 0,
    UNIQUE (lakehouse_id, workspace_id, schema_name, relation_name)
);

SELECT pg_extension_config_dump('fabric_private.lake_table', '');
SELECT pg_extension_config_dump('fabric_private.lake_table_table_id_seq', '');
