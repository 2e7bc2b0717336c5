
-- Whether a lakehouse refuses to replace a file on request, which a native commit relies on.
CREATE TABLE fabric_private.create_probe (
    lakehouse_id uuid PRIMARY KEY,
    failure text,           -- null if it does
    probed_at timestamptz NOT NULL DEFAULT now()
);

SELECT pg_extension_config_dump('fabric_private.create_probe', '');
