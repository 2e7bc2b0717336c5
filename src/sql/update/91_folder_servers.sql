
ALTER TABLE fabric_private.sweep_scope
    ADD folder text,
    DROP CONSTRAINT sweep_scope_server_name_role_name_lakehouse_id_key,
    ADD UNIQUE NULLS NOT DISTINCT (server_name, role_name, lakehouse_id, folder);
