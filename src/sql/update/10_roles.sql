
-- Version 0.1.0 adopted any role of one of our names.  Only its administrator can tell whether
-- that was meant, and refusing the update would take nothing away from the role.
DO $$
DECLARE
    role_name name;
BEGIN
    FOR role_name IN
        SELECT rolname FROM pg_roles
        WHERE rolname IN ('fabric_reader', 'fabric_maintainer', 'fabric_admin') AND rolcanlogin
    LOOP
        RAISE WARNING USING
            MESSAGE = format('role "%s" can log in, and may use pg_fabric''s functions', role_name),
            HINT = format('If that is not meant, run ALTER ROLE %I NOLOGIN.', role_name);
    END LOOP;
END
$$;
