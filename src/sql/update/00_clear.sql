\echo Use "ALTER EXTENSION pg_fabric UPDATE" to load this file. \quit

/*
 * The update script is the files of this folder, which alter what ../schema made, followed by
 * those of ../routines, which make every function, view and trigger anew.
 *
 * This file clears the way.  Users' views and grants hang on the objects of the schema fabric, so
 * those are only emptied, to be replaced later.  The private ones are dropped.
 */
SET LOCAL search_path = pg_catalog, pg_temp;

ALTER TABLE fabric_private.session ALTER session_name DROP DEFAULT;

DO $$
DECLARE
    command text;
BEGIN
    FOR command IN
        WITH member AS (
            SELECT d.classid, d.objid
            FROM pg_extension e
            JOIN pg_depend d ON (d.refclassid, d.refobjid, d.deptype) = (e.tableoid, e.oid, 'e')
            WHERE e.extname = 'pg_fabric'
        ), relation AS (
            SELECT c.* FROM pg_class c WHERE (c.tableoid, c.oid) IN (TABLE member)
        ), routine AS (
            SELECT p.* FROM pg_proc p WHERE (p.tableoid, p.oid) IN (TABLE member)
        ), step (place, text) AS (
            SELECT 1, format('DROP TRIGGER %I ON %s', t.tgname, t.tgrelid::regclass)
            FROM pg_trigger t
            WHERE t.tgfoid IN (SELECT oid FROM routine)
            -- Once they are empty, none depends on another, and the order of drops is free.
            UNION ALL
            SELECT 2, format('CREATE OR REPLACE VIEW %s AS SELECT %s', r.oid::regclass,
                             string_agg(format('NULL::%s %s AS %I',
                                               format_type(a.atttypid, a.atttypmod),
                                               'COLLATE ' || nullif(a.attcollation, 0)::regcollation,
                                               a.attname), ', ' ORDER BY a.attnum))
            FROM relation r
            JOIN pg_attribute a ON a.attrelid = r.oid
            WHERE r.relkind = 'v'
            GROUP BY r.oid
            UNION ALL
            SELECT 2, format('CREATE OR REPLACE FUNCTION %s.%I(%s) RETURNS %s LANGUAGE sql AS %L',
                             pronamespace::regnamespace, proname, pg_get_function_arguments(oid),
                             pg_get_function_result(oid), '')
            FROM routine
            WHERE prosqlbody IS NOT NULL
            UNION ALL
            SELECT 3, format('DROP ROUTINE %s', oid::regprocedure)
            FROM routine
            WHERE pronamespace = 'fabric_private'::regnamespace
            UNION ALL
            SELECT 4, format('DROP VIEW %s', oid::regclass)
            FROM relation
            WHERE relkind = 'v' AND relnamespace = 'fabric_private'::regnamespace
        )
        SELECT text FROM step ORDER BY place
    LOOP
        EXECUTE command;
    END LOOP;
END
$$;
