
-- Each background worker's heartbeat, for the view fabric.worker_status.

CREATE TABLE fabric_private.heartbeat (
    worker text PRIMARY KEY,
    started_at timestamptz NOT NULL,
    seen_at timestamptz NOT NULL
);
