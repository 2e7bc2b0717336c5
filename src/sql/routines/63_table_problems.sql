
-- The alerts about failing checks and damaged tables.

-- For the view "problem": what checks and jobs have found wrong with a table.
CREATE VIEW fabric_private.table_problem (kind, server_name, table_name, message) AS
SELECT 'check_failing', server_name, table_name, reason
FROM fabric_private.watch
WHERE policy_id IS NOT NULL AND failures >= 2
UNION ALL
SELECT 'rows_changed', h.server_name, h.table_name, c.message || '.'
FROM fabric_private.changed_rows c
JOIN fabric_private.hold h USING (hold_id)
UNION ALL
SELECT 'table_damaged', server_name, table_name,
       format('%s. fabric.table_findings() says how to repair it.', reason)
FROM fabric_private.watch
WHERE policy_id IS NOT NULL AND decision = 'damaged'
  -- A rewrite that changed rows has its own alert.
  AND table_id NOT IN (SELECT table_id FROM fabric_private.hold
                       JOIN fabric_private.changed_rows USING (hold_id));
