
-- Assigning each listed table to the policy that governs it.

-- An exact table name outranks an exact schema, then more letters, then a newer policy.
CREATE FUNCTION fabric_private.winning_policy(
    lakehouse_id uuid, stored_schema text, relation_name text)
RETURNS TABLE (policy_id bigint, server_name text, schema_name text)
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT p.policy_id, s.server_name, schema_name
    FROM fabric_private.policy p
    JOIN fabric_private.sweep_scope s USING (scope_id)
    CROSS JOIN fabric_private.schema_name(s.folder, stored_schema)
    WHERE s.lakehouse_id = winning_policy.lakehouse_id AND schema_name IS NOT NULL
      AND fabric_private.matches(schema_name, p.schema_part, p.schema_is_wild)
      AND fabric_private.matches(relation_name, p.name_part, p.name_is_wild)
    ORDER BY p.name_is_wild, p.schema_is_wild,
             length(replace(p.schema_part || p.name_part, '*', '')) DESC, p.policy_id DESC
    LIMIT 1;
END;

CREATE FUNCTION fabric_private.name_part(part text) RETURNS text
    LANGUAGE c IMMUTABLE STRICT AS 'MODULE_PATHNAME', 'pgf_sql_name_part';

-- Puts each of these tables under its policy, or retires it if none matches.
CREATE FUNCTION fabric_private.assign_policies(
    lakehouse_id uuid, tables fabric_private.listed_table[]) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    WITH assigned AS (
        SELECT t.table_id, t.relation_name, l.is_shortcut, p.*
        FROM unnest(tables) l
        JOIN fabric_private.lake_table t USING (schema_name, relation_name)
        LEFT JOIN fabric_private.winning_policy(t.lakehouse_id, l.schema_name, l.relation_name) p
            ON true
        WHERE t.lakehouse_id = assign_policies.lakehouse_id
    ), changed AS (
        SELECT a.*, w.table_id IS NOT NULL AS is_known
        FROM assigned a
        LEFT JOIN fabric_private.watch w USING (table_id)
        WHERE a.policy_id IS DISTINCT FROM w.policy_id OR a.is_shortcut <> w.is_shortcut
    ), withdrawn AS (
        DELETE FROM fabric_private.proposal WHERE table_id IN (SELECT table_id FROM changed)
    ), retired AS (
        UPDATE fabric_private.watch SET policy_id = NULL, retired_at = now()
        WHERE table_id IN (SELECT table_id FROM changed WHERE policy_id IS NULL)
          AND policy_id IS NOT NULL
    )
    INSERT INTO fabric_private.watch (table_id, policy_id, server_name, table_name, is_shortcut)
    SELECT table_id, policy_id, server_name,
           concat_ws('.', fabric_private.name_part(server_name),
                     fabric_private.name_part(schema_name),
                     fabric_private.name_part(relation_name)),
           is_shortcut
    FROM changed
    WHERE policy_id IS NOT NULL
    ON CONFLICT (table_id) DO UPDATE
    SET policy_id = excluded.policy_id, server_name = excluded.server_name,
        table_name = excluded.table_name, is_shortcut = excluded.is_shortcut,
        retired_at = NULL, next_check_at = now(), log_state = NULL, vacuum_checked_at = NULL,
        refusals = '{}';
END;

-- After the policies of a lakehouse have changed, under its lock.  Needs no listing.
CREATE FUNCTION fabric_private.reassign_policies(lakehouse_id uuid) RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    SELECT fabric_private.assign_policies(reassign_policies.lakehouse_id, ARRAY(
        SELECT (t.schema_name, t.relation_name, w.is_shortcut)::fabric_private.listed_table
        FROM fabric_private.watch w
        JOIN fabric_private.lake_table t USING (table_id)
        WHERE t.lakehouse_id = reassign_policies.lakehouse_id AND w.policy_id IS NOT NULL));
END;

/*
 * Whoever changes policies, or what is watched, first locks each lakehouse concerned: those that
 * are named, and those that the named servers' policies were set on.  Taking them all at once, in
 * one order, and before any other row, rules out deadlocks.  Both arguments are JSON arrays.
 */
CREATE FUNCTION fabric_private.lock_lakehouses(server_names jsonb, lakehouse_ids jsonb)
RETURNS void
LANGUAGE sql
BEGIN ATOMIC
    SELECT FROM fabric_private.lakehouse
    WHERE lakehouse_id IN (
        SELECT lakehouse_id FROM fabric_private.sweep_scope
        WHERE server_name IN (SELECT jsonb_array_elements_text(server_names))
        UNION
        SELECT jsonb_array_elements_text(lakehouse_ids)::uuid)
    ORDER BY lakehouse_id
    FOR NO KEY UPDATE;
END;

CREATE FUNCTION fabric_private.remove_policy(pattern text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    lakehouse uuid;
BEGIN
    DELETE FROM fabric_private.policy p USING fabric_private.sweep_scope s
    WHERE p.pattern = remove_policy.pattern AND s.scope_id = p.scope_id
    RETURNING s.lakehouse_id INTO lakehouse;
    PERFORM fabric_private.reassign_policies(lakehouse);
END
$$;

/*
 * Takes in a scope's listing, a JSON array of listed_table.  Only that scope's own tables
 * are retired, since another identity may see more, and only if the listing is whole and no
 * later one has overtaken it.
 */
CREATE FUNCTION fabric_private.record_listing(
    scope_id bigint, started_at timestamptz, listing json, error text) RETURNS void
LANGUAGE plpgsql AS $$
DECLARE
    tables fabric_private.listed_table[] := ARRAY(
        SELECT l FROM json_populate_recordset(NULL::fabric_private.listed_table, listing) l);
    origin fabric_private.sweep_scope;
BEGIN
    UPDATE fabric_private.sweep_scope s
    SET listed_at = greatest(listed_at, started_at), listing_error = record_listing.error
    WHERE s.scope_id = record_listing.scope_id
    RETURNING * INTO origin;

    INSERT INTO fabric_private.lake_table (workspace_id, lakehouse_id, schema_name, relation_name)
    SELECT origin.workspace_id, origin.lakehouse_id, *
    FROM (SELECT schema_name, relation_name FROM unnest(tables)
          EXCEPT
          SELECT schema_name, relation_name FROM fabric_private.lake_table
          WHERE lakehouse_id = origin.lakehouse_id) new_table
    ON CONFLICT DO NOTHING;

    PERFORM fabric_private.assign_policies(origin.lakehouse_id, tables);

    WITH retired AS (
        UPDATE fabric_private.watch SET policy_id = NULL, retired_at = now()
        WHERE record_listing.error IS NULL AND started_at = origin.listed_at
          AND table_id IN (
              SELECT table_id
              FROM fabric_private.watch JOIN fabric_private.policy p USING (policy_id)
              WHERE p.scope_id = origin.scope_id
              EXCEPT
              SELECT t.table_id
              FROM unnest(tables) JOIN fabric_private.lake_table t USING (schema_name, relation_name)
              WHERE t.lakehouse_id = origin.lakehouse_id)
        RETURNING table_id
    )
    DELETE FROM fabric_private.proposal WHERE table_id IN (TABLE retired);
END
$$;
