
ALTER TABLE fabric_private.watch ADD write_history jsonb;
