
-- pg_write_all_data opens every table, but whoever can write a row of ours picks the role that
-- a job runs as.  Row security would stop that too, and with it a backup role's pg_dump.
CREATE FUNCTION fabric_private.refuse_write() RETURNS trigger
LANGUAGE plpgsql AS $$
BEGIN
    RAISE insufficient_privilege USING
        MESSAGE = format('permission denied for table %s', TG_TABLE_NAME),
        HINT = 'Only the functions of the schema fabric may change it.';
END
$$;

DO $$
DECLARE
    relation regclass;
BEGIN
    FOR relation IN
        SELECT oid FROM pg_class WHERE relnamespace = 'fabric_private'::regnamespace AND relkind = 'r'
    LOOP
        EXECUTE format(
            $sql$CREATE TRIGGER refuse_write BEFORE INSERT OR UPDATE OR DELETE ON %s
                 WHEN (NOT has_schema_privilege('fabric_private', 'CREATE'))
                 EXECUTE FUNCTION fabric_private.refuse_write()$sql$, relation);
    END LOOP;
END
$$;

-- Each file above grants its objects to one of our roles.  PUBLIC has nothing.
DO $$
DECLARE
    routine regprocedure;
BEGIN
    FOR routine IN
        SELECT d.objid
        FROM pg_depend d
        JOIN pg_extension e ON d.refclassid = 'pg_extension'::regclass AND d.refobjid = e.oid
        WHERE e.extname = 'pg_fabric' AND d.deptype = 'e' AND d.classid = 'pg_proc'::regclass
    LOOP
        EXECUTE format('REVOKE ALL ON ROUTINE %s FROM PUBLIC', routine);
    END LOOP;
END
$$;
