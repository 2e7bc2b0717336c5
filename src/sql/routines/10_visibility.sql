
-- Stored rows name their server, and the name may have stopped resolving; only superusers
-- see those.  Views show a row "WHERE server_name IN (TABLE fabric_private.usable_server)
-- OR (TABLE fabric_private.sees_all)".
CREATE VIEW fabric_private.usable_server AS
SELECT s.srvname::text AS server_name
FROM pg_foreign_server s
JOIN pg_foreign_data_wrapper w ON w.oid = s.srvfdw
WHERE w.fdwname = 'fabric_fdw' AND has_server_privilege(s.oid, 'USAGE');

CREATE VIEW fabric_private.sees_all AS
SELECT rolsuper FROM pg_roles WHERE rolname = current_user;
