
-- Without DISTINCT, pg_write_all_data could change the catalog through it.
CREATE VIEW fabric_private.this_database AS
SELECT DISTINCT oid FROM pg_database WHERE datname = current_database();

-- What starts the name of everything that this database leaves in Fabric.
CREATE FUNCTION fabric_private.name_prefix() RETURNS text
    LANGUAGE sql STABLE
    RETURN (SELECT format('pg-fabric-%s-%s-', left(i.installation_id::text, 8), d.oid)
            FROM fabric_private.installation i, fabric_private.this_database d);

CREATE FUNCTION fabric_private.epoch_ms(moment timestamptz) RETURNS bigint
    LANGUAGE sql STABLE
    RETURN (extract(epoch FROM moment) * 1000)::bigint;

CREATE FUNCTION fabric_private.ms_from_now(milliseconds bigint) RETURNS timestamptz
    LANGUAGE sql
    RETURN clock_timestamp() + milliseconds * interval '1 millisecond';

-- Never negative, and null only for null.
CREATE FUNCTION fabric_private.ms_until(moment timestamptz) RETURNS bigint
    LANGUAGE sql STRICT
    RETURN greatest(ceil(extract(epoch FROM moment - clock_timestamp()) * 1000), 0)::bigint;
