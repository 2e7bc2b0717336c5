"""Everything that CREATE EXTENSION makes, as text, to compare two installations."""

from support.cluster import Connection

# A dropped column leaves a gap in the numbers, so columns are described by their order alone.
_DESCRIPTION = """
WITH extension AS (
    SELECT * FROM pg_extension WHERE extname = 'pg_fabric'
), member AS (
    SELECT classid, objid, pg_describe_object(classid, objid, 0) AS name
    FROM pg_depend, extension e
    WHERE deptype = 'e' AND (refclassid, refobjid) = ('pg_extension'::regclass, e.oid)
), routine AS (
    SELECT name, p.* FROM member JOIN pg_proc p ON (p.tableoid, p.oid) = (classid, objid)
), relation AS (
    SELECT name, c.* FROM member JOIN pg_class c
    ON (c.tableoid, c.oid) = (classid, objid) OR (classid, objid) = ('pg_type'::regclass, reltype)
), rights (name, acl) AS (
    SELECT name, coalesce(proacl, acldefault('f', proowner)) FROM routine
    UNION ALL SELECT name, coalesce(relacl, acldefault('r', relowner)) FROM relation
    UNION ALL SELECT nspname, coalesce(nspacl, acldefault('n', nspowner)) FROM pg_namespace
              WHERE nspname IN ('fabric', 'fabric_private')
    UNION ALL SELECT fdwname, coalesce(fdwacl, acldefault('F', fdwowner))
              FROM pg_foreign_data_wrapper WHERE fdwname = 'fabric_fdw'
)
SELECT format('version %s', extversion) FROM extension
UNION ALL SELECT name FROM member
UNION ALL SELECT format('%s: comment %s %s', name, attname, description)
          FROM member JOIN pg_description ON (classoid, objoid) = (classid, objid)
          LEFT JOIN pg_attribute ON (attrelid, attnum) = (objid, objsubid)
UNION ALL SELECT format('%s: grant %s', name, unnest(acl)) FROM rights
UNION ALL SELECT pg_get_functiondef(oid) FROM routine
UNION ALL SELECT format('%s: %s %s %s', name, relpersistence, reloptions, pg_get_viewdef(oid))
          FROM relation
UNION ALL SELECT format('%s: column %s %s %s %s %s %s', name,
                        rank() OVER (PARTITION BY name ORDER BY attnum), attname,
                        format_type(atttypid, atttypmod), attcollation::regcollation, attnotnull,
                        pg_get_expr(adbin, adrelid))
          FROM relation r JOIN pg_attribute ON attrelid = r.oid AND attnum > 0 AND NOT attisdropped
          LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
UNION ALL SELECT format('%s: %s %s', name, conname, pg_get_constraintdef(c.oid))
          FROM relation r JOIN pg_constraint c ON conrelid = r.oid
UNION ALL SELECT pg_get_indexdef(indexrelid) FROM relation JOIN pg_index ON indrelid = oid
UNION ALL SELECT pg_get_triggerdef(t.oid)
          FROM relation r JOIN pg_trigger t ON tgrelid = r.oid AND NOT tgisinternal
UNION ALL SELECT format('wrapper %s %s', fdwhandler::regproc, fdwvalidator::regproc)
          FROM pg_foreign_data_wrapper WHERE fdwname = 'fabric_fdw'
UNION ALL SELECT format('dumps %s %s', unnest(extconfig)::regclass, unnest(extcondition))
          FROM extension
"""


# PostgreSQL prints a query differently once it has parsed its own printing, as pg_upgrade does.
_REPARSE = """
DO $$
DECLARE
    definition text;
BEGIN
    FOR definition IN
        SELECT pg_get_functiondef(oid) FROM pg_proc
        WHERE prosqlbody IS NOT NULL AND pronamespace::regnamespace::text LIKE 'fabric%'
        UNION ALL
        SELECT format('CREATE OR REPLACE VIEW %s %s AS %s', oid::regclass,
                      'WITH (' || array_to_string(reloptions, ', ') || ')', pg_get_viewdef(oid))
        FROM pg_class WHERE relkind = 'v' AND relnamespace::regnamespace::text LIKE 'fabric%'
    LOOP
        EXECUTE definition;
    END LOOP;
END $$"""


def describe_installation(connection: Connection) -> set[str]:
    with connection.transaction(force_rollback=True):
        connection.execute(_REPARSE)
        return {line for (line,) in connection.execute(_DESCRIPTION)}
