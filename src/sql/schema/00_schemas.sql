-- The start of the install script: safety checks, the private schema and the three
-- roles.

\echo Use "CREATE EXTENSION pg_fabric" to load this file. \quit

-- The schema's owner could replace functions that superusers and the workers call.
DO $$
BEGIN
    IF NOT (SELECT r.rolsuper
            FROM pg_catalog.pg_namespace n
            JOIN pg_catalog.pg_roles r ON r.oid OPERATOR(pg_catalog.=) n.nspowner
            WHERE n.nspname OPERATOR(pg_catalog.=) 'fabric')
    THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'schema "fabric" is not owned by a superuser',
            HINT = 'Drop or rename the schema, then create the extension.';
    END IF;
END
$$;

-- Nothing below may resolve to an object that was in the schema before us.
SET LOCAL search_path = pg_catalog, pg_temp;

CREATE SCHEMA fabric_private;
COMMENT ON SCHEMA fabric_private IS 'pg_fabric''s own tables; read them through the views in fabric';

-- Roles belong to the cluster, so another database may have made them, and may need them.
DO $$
DECLARE
    role_name name;
BEGIN
    FOREACH role_name IN ARRAY '{fabric_reader, fabric_maintainer, fabric_admin}'::name[] LOOP
        IF to_regrole(role_name) IS NULL THEN
            EXECUTE format('CREATE ROLE %I NOLOGIN', role_name);
        ELSIF (SELECT rolcanlogin OR rolsuper OR rolcreaterole OR rolcreatedb OR rolreplication
                      OR rolbypassrls
               FROM pg_roles WHERE rolname = role_name)
        THEN
            -- Our roles have no attributes, so this role was made for something else.
            RAISE duplicate_object USING
                MESSAGE = format('role "%s" already exists, and can log in or has other attributes',
                                 role_name),
                DETAIL = 'pg_fabric grants its functions to a role of that name.',
                HINT = format('Rename the role or, if it is meant for pg_fabric, run ALTER ROLE %I '
                              'NOLOGIN NOSUPERUSER NOCREATEROLE NOCREATEDB NOREPLICATION '
                              'NOBYPASSRLS.', role_name);
        END IF;
    END LOOP;

    IF NOT pg_has_role('fabric_maintainer', 'fabric_reader', 'MEMBER') THEN
        GRANT fabric_reader TO fabric_maintainer;
    END IF;
    IF NOT pg_has_role('fabric_admin', 'fabric_maintainer', 'MEMBER') THEN
        GRANT fabric_maintainer TO fabric_admin;
    END IF;
END
$$;

GRANT USAGE ON SCHEMA fabric TO fabric_reader;
