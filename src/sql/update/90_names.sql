
ALTER TABLE fabric_private.job RENAME setbacks TO retry_count;
ALTER TABLE fabric_private.policy RENAME source_id TO scope_id;
ALTER TABLE fabric_private.source RENAME source_id TO scope_id;
ALTER TABLE fabric_private.source RENAME TO sweep_scope;
ALTER SEQUENCE fabric_private.source_source_id_seq RENAME TO sweep_scope_scope_id_seq;

-- Constraints are named after their table and columns.  From PostgreSQL 18 on, NOT NULL is one.
DO $$
DECLARE
    command text;
BEGIN
    FOR command IN
        SELECT format('ALTER TABLE %s RENAME CONSTRAINT %I TO %I', conrelid::regclass, conname, name)
        FROM pg_constraint,
             regexp_replace(replace(replace(conname, 'setbacks', 'retry_count'),
                                    'source_id', 'scope_id'), '^source_', 'sweep_scope_') name
        WHERE connamespace = 'fabric_private'::regnamespace AND name <> conname
    LOOP
        EXECUTE command;
    END LOOP;
END
$$;
