
ALTER TABLE fabric_private.source ADD server_options bigint;

-- 0 was the default, and nothing shows whether it was asked for.
UPDATE fabric_private.policy SET quiet_for = '10 minutes' WHERE quiet_for = '0';
