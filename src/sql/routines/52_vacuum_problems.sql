
-- For the view "problem": promised versions that are at risk.
CREATE VIEW fabric_private.vacuum_problem (kind, server_name, table_name, message) AS
SELECT 'hold_expiring', server_name, table_name,
       format('Spark''s log cleanup may soon remove version %s, which %s needs. '
              'Raise the retention with fabric.set_retention().', version, needed_by)
FROM fabric_private.dated_hold
WHERE log_expires_soon;
