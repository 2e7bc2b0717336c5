
-- Which rows the current user may see in the public views.

-- A user sees the rows of the servers that they may use.  Rows store a server's name,
-- and only superusers see those whose server no longer exists.  Each view therefore
-- filters by "server_name IN (TABLE fabric_private.usable_server) OR (TABLE
-- fabric_private.sees_all)".
CREATE VIEW fabric_private.usable_server AS
SELECT s.srvname::text AS server_name
FROM pg_foreign_server s
JOIN pg_foreign_data_wrapper w ON w.oid = s.srvfdw
WHERE w.fdwname = 'fabric_fdw' AND has_server_privilege(s.oid, 'USAGE');

CREATE VIEW fabric_private.sees_all AS
SELECT rolsuper FROM pg_roles WHERE rolname = current_user;
