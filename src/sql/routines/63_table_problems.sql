
-- For the view "problem": what checks and jobs have found wrong with a table.
CREATE VIEW fabric_private.table_problem (kind, server_name, table_name, message) AS
SELECT 'check_failing', server_name, table_name, reason
FROM fabric_private.watch
WHERE policy_id IS NOT NULL AND failures >= 2;
