
-- A wild part's "*" stands for any text, and letter case does not count.
CREATE FUNCTION fabric_private.matches(name text, part text, is_wild boolean) RETURNS boolean
    LANGUAGE sql IMMUTABLE
    RETURN CASE WHEN NOT is_wild THEN name = part
                WHEN part = '*' THEN true
                ELSE name COLLATE "default" ILIKE
                     replace(regexp_replace(part, E'[\\\\%_]', E'\\\\\\&', 'g'), '*', '%') END;

CREATE FUNCTION fabric_private.in_allowed_hours(
    allowed_from time, allowed_until time, time_zone text) RETURNS boolean
    LANGUAGE sql STABLE
    -- Subtracting from a time wraps at midnight, so a window may span it.
    RETURN allowed_from IS NULL
        OR (statement_timestamp() AT TIME ZONE time_zone)::time - allowed_from::interval
           < allowed_until - allowed_from::interval;

CREATE FUNCTION fabric_private.require(holds boolean, complaint text) RETURNS void
LANGUAGE plpgsql AS $$
BEGIN
    IF holds IS NOT TRUE THEN
        RAISE invalid_parameter_value USING MESSAGE = complaint;
    END IF;
END
$$;

CREATE FUNCTION fabric_private.check_policy(p fabric_private.policy) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    SELECT fabric_private.require(holds, complaint)
    FROM (VALUES
        (p.check_every BETWEEN '1 second' AND '1 year',
         'check_every must be between 1 second and 1 year'),
        (p.vacuum_every BETWEEN '1 hour' AND '1 year',
         'vacuum_every must be between 1 hour and 1 year'),
        (p.cooldown BETWEEN '0' AND '1 year', 'cooldown must be between 0 and 1 year'),
        (p.quiet_for BETWEEN '0' AND '1 year', 'quiet_for must be between 0 and 1 year'),
        (num_nulls(p.optimize, p.vacuum, p.statistics) = 0,
         'optimize, vacuum and statistics must each be true or false'),
        (coalesce(p.small_file_bytes, 1) > 0, 'small_file_bytes must be positive'),
        (coalesce(p.many_files, 2) >= 2, 'many_files must be at least 2'),
        (coalesce(p.deleted_share, 0) >= 0 AND coalesce(p.deleted_share, 0) < 1,
         'deleted_share must be a fraction below 1, such as 0.2'),
        (array_position(p.zorder_by, NULL) IS NULL, 'zorder_by must not contain a null'),
        (num_nulls(p.allowed_from, p.allowed_until) = 2
             OR p.allowed_from + interval '0' <> p.allowed_until + interval '0',
         'give allowed_from and allowed_until as two different times, or give neither'),
        -- "+02" would be read the POSIX way, as two hours west.
        (p.time_zone !~ '^(UTC|GMT)? *[-+]?[0-9]' AND now() AT TIME ZONE p.time_zone IS NOT NULL,
         'time_zone must be a name such as Europe/Paris')
    ) rule (holds, complaint);
END;

-- Replaces any policy of the same pattern.  "fields" are its columns but for the ids.
CREATE FUNCTION fabric_private.store_policy(source_id bigint, fields jsonb) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    new_policy fabric_private.policy := jsonb_populate_record(NULL::fabric_private.policy, fields);
    old_lakehouse uuid;
BEGIN
    PERFORM fabric_private.check_policy(new_policy);
    new_policy.policy_id := nextval('fabric_private.policy_policy_id_seq');
    new_policy.source_id := source_id;
    new_policy.set_at := now();

    DELETE FROM fabric_private.policy p USING fabric_private.source s
    WHERE p.pattern = new_policy.pattern AND s.source_id = p.source_id
    RETURNING s.lakehouse_id INTO old_lakehouse;
    INSERT INTO fabric_private.policy VALUES (new_policy.*);

    -- Its server may have led elsewhere then.
    PERFORM fabric_private.reassign_policies(old_lakehouse);
END
$$;

CREATE FUNCTION fabric_private.set_policy(pattern text, fields jsonb) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'pgf_sql_set_policy';

CREATE FUNCTION fabric.set_policy(
    pattern text,
    check_every interval DEFAULT '1 hour',
    optimize boolean DEFAULT true,
    vacuum boolean DEFAULT false,
    statistics boolean DEFAULT false,
    vacuum_every interval DEFAULT '7 days',
    small_file_bytes bigint DEFAULT NULL,
    many_files bigint DEFAULT NULL,
    deleted_share double precision DEFAULT NULL,
    vorder boolean DEFAULT NULL,
    zorder_by text[] DEFAULT NULL,
    allowed_from time DEFAULT NULL,
    allowed_until time DEFAULT NULL,
    time_zone text DEFAULT current_setting('TimeZone'),
    cooldown interval DEFAULT '1 hour',
    quiet_for interval DEFAULT '0')
RETURNS bigint
LANGUAGE sql
RETURN fabric_private.set_policy(pattern, jsonb_build_object(
    'check_every', check_every, 'optimize', optimize, 'vacuum', vacuum, 'statistics', statistics,
    'vacuum_every', vacuum_every, 'small_file_bytes', small_file_bytes, 'many_files', many_files,
    'deleted_share', deleted_share, 'vorder', vorder, 'zorder_by', zorder_by,
    'allowed_from', allowed_from, 'allowed_until', allowed_until, 'time_zone', time_zone,
    'cooldown', cooldown, 'quiet_for', quiet_for));

COMMENT ON FUNCTION fabric.set_policy IS
    'has the workers look after the tables that match a pattern, and returns how many do now';

CREATE FUNCTION fabric.drop_policy(pattern text) RETURNS bigint
    LANGUAGE c AS 'MODULE_PATHNAME', 'pgf_sql_drop_policy';

COMMENT ON FUNCTION fabric.drop_policy IS 'ends the policies set with a pattern, and counts them';

CREATE FUNCTION fabric.attach_workspace(server text, workspace text DEFAULT NULL, prefix text DEFAULT '')
RETURNS TABLE (server_name text, lakehouse text, status text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'pgf_sql_attach_workspace';

COMMENT ON FUNCTION fabric.attach_workspace IS
    'makes a server for each lakehouse of a workspace, with the options and identity of another';

GRANT EXECUTE ON FUNCTION fabric_private.set_policy TO fabric_maintainer;
