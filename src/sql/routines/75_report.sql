
-- fabric.report(): the state of the fleet as one HTML page.

/*
 * The report runs as its caller, on the public views.  Text from a row reaches the page only
 * through html().  A function that returns markup takes markup, unless it says otherwise.
 */
CREATE FUNCTION fabric_private.html(plain text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN replace(replace(replace(replace(plain,
        '&', '&amp;'), '<', '&lt;'), '>', '&gt;'), '"', '&quot;');

CREATE FUNCTION fabric_private.html_number(number numeric, decimals integer DEFAULT 0) RETURNS text
    LANGUAGE sql STABLE
    RETURN coalesce(to_char(number, 'FM9,999,999,999,999,999,990'
                                    || rpad('.', decimals + sign(decimals)::integer, '0')),
                    '&ndash;');

CREATE FUNCTION fabric_private.html_time(moment timestamptz) RETURNS text
    LANGUAGE sql STABLE
    RETURN to_char(moment AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI');

-- Takes plain text.
CREATE FUNCTION fabric_private.html_badge(status text) RETURNS text
    LANGUAGE sql STABLE
    RETURN format('<span class="badge %s">%s</span>',
                  CASE WHEN status IN ('improved', 'running') THEN 'good'
                       WHEN status IN ('needs_work', 'no_effect', 'unverified') THEN 'poor'
                       WHEN status IN ('error', 'missing', 'damaged', 'failed', 'unknown', 'dead',
                                       'stuck') THEN 'bad' END,
                  fabric_private.html(replace(status, '_', ' ')));

-- Takes plain text.
CREATE FUNCTION fabric_private.html_named(name text, remark text) RETURNS text
    LANGUAGE sql STABLE
    RETURN format('<td class="target"><b>%s</b><small>%s</small></td>',
                  fabric_private.html(name), fabric_private.html(remark));

CREATE FUNCTION fabric_private.html_section(title text, note text, body text, if_empty text)
    RETURNS text LANGUAGE sql STABLE
    RETURN format(E'<section><h2>%s <small>%s</small></h2>\n%s</section>\n', title,
                  CASE WHEN body IS NOT NULL THEN note END,
                  coalesce(body, '<p class="empty">' || if_empty || '</p>'));

-- Null if there are no rows.
CREATE FUNCTION fabric_private.html_table(headings text, rows text) RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN '<table><tr>' || headings || E'</tr>\n' || rows || '</table>';

-- A bar for each bin of file sizes.  Its labels are plain text.
CREATE FUNCTION fabric_private.html_histogram(labels text[], counts numeric[]) RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT '<div class="bars sizes">' || string_agg(format(
               '<div title="%1$s: %2$s"><em>%2$s</em><i style="height:%3$s%%"></i><span>%1$s</span></div>',
               fabric_private.html(label), fabric_private.html_number(files),
               coalesce(ceil(100 * files / nullif(most, 0)), 0)), '' ORDER BY bin) || '</div>'
    FROM (SELECT *, max(files) OVER () AS most
          FROM unnest(labels, counts) WITH ORDINALITY b (label, files, bin)) b;
END;

-- A line over time, on a scale that starts at zero.  Null without two points.
CREATE FUNCTION fabric_private.html_line(times timestamptz[], heights numeric[]) RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT format('<svg viewBox="0 0 100 100" preserveAspectRatio="none">'
                  '<polygon points="0,100 %1$s 100,100"/><polyline points="%1$s"/></svg>',
                  string_agg(round(100 * x, 1) || ',' || round(100 - 100 * y, 1), ' ' ORDER BY x))
    FROM (SELECT extract(epoch FROM moment - min(moment) OVER ())
                     / nullif(extract(epoch FROM max(moment) OVER () - min(moment) OVER ()), 0),
                 coalesce(height / nullif(max(height) OVER (), 0), 0)
          FROM unnest(times, heights) p (moment, height)
          WHERE height IS NOT NULL) p (x, y)
    HAVING count(x) > 1;
END;

CREATE FUNCTION fabric_private.html_axes(chart text, top text, first_day date, last_day date)
    RETURNS text LANGUAGE sql STABLE
    RETURN '<figure><small>' || top || '</small>' || chart
           || format('<figcaption><span>%s</span><span>%s</span></figcaption></figure>',
                     to_char(first_day, 'FMDD Mon'), to_char(nullif(last_day, first_day), 'FMDD Mon'));

CREATE FUNCTION fabric_private.report_header() RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT format(E'<header><h1>Lakehouse health</h1><p>%s &middot; %s UTC %s %s</p></header>\n',
                  fabric_private.html(current_database()), fabric_private.html_time(now()),
                  string_agg('&middot; ' || worker || ' ' || fabric_private.html_badge(status),
                             ' ' ORDER BY worker),
                  '&middot; <b>' || fabric_private.html(min(paused)) || '</b>')
    FROM fabric.worker_status;
END;

CREATE FUNCTION fabric_private.report_totals() RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT '<div class="totals">' || string_agg(format(
               '<section class="%s"><b>%s</b>%s</section>', CASE WHEN tables > 0 THEN tone END,
               fabric_private.html_number(tables), label), '' ORDER BY place) || E'</div>\n'
    FROM (SELECT count(*) AS watched,
                 count(*) FILTER (WHERE status = 'healthy') AS healthy,
                 count(*) FILTER (WHERE status = 'needs_work') AS needing_work,
                 count(*) FILTER (WHERE status = 'skipped') AS skipped,
                 count(*) FILTER (WHERE status = 'damaged') AS damaged
          FROM fabric.fleet) f,
         LATERAL (VALUES (1, NULL, watched, 'tables under a policy'),
                         (2, 'good', healthy, 'healthy'),
                         (3, 'poor', needing_work, 'in need of work'),
                         (4, NULL, skipped, 'skipped, with a reason'),
                         (5, 'bad', damaged, 'damaged'),
                         (6, 'bad', watched - healthy - needing_work - skipped - damaged,
                          'of unknown health')
         ) total (place, tone, tables, label);
END;

CREATE FUNCTION fabric_private.report_alerts() RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT fabric_private.html_section(
        'Open alerts',
        CASE WHEN max(open) > count(*) THEN format('the newest %s of %s', count(*), max(open)) END,
        fabric_private.html_table('<th>Concerns<th>Kind<th class="n">Since', string_agg(format(
            E'<tr>%s<td><span class="badge bad">%s</span><td class="n">%s\n',
            fabric_private.html_named(coalesce(table_name, server_name), message),
            fabric_private.html(replace(kind, '_', ' ')), fabric_private.html_time(raised_at)),
            '' ORDER BY alert_id DESC)),
        'Nothing needs a person.')
    FROM (SELECT *, count(*) OVER () AS open
          FROM fabric.alerts WHERE resolved_at IS NULL ORDER BY alert_id DESC LIMIT 20) a;
END;

-- Takes plain text.  Without statistics, the planner would read every table's history.
CREATE FUNCTION fabric_private.report_charts_of(name text) RETURNS text
LANGUAGE sql STABLE SET enable_hashjoin = off SET enable_mergejoin = off SET enable_bitmapscan = off
RETURN format('<td>%s<td>%s',
    (SELECT fabric_private.html_histogram(array_agg(size_range ORDER BY bin),
                                          array_agg(file_count::numeric ORDER BY bin))
     FROM fabric.fleet_file_sizes WHERE table_name = name),
    (SELECT fabric_private.html_line(array_agg(checked_at), array_agg(file_count::numeric))
     FROM fabric.health_history
     WHERE table_name = name AND checked_at > now() - interval '30 days'));

-- As in the ranking of work, 10,000 deleted rows weigh as much as a file.
CREATE FUNCTION fabric_private.report_worst_tables() RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH worst AS (
        SELECT *, file_count + coalesce(deleted_row_count, 0) / 1e4 AS burden
        FROM fabric.fleet
        WHERE status NOT IN ('healthy', 'unchecked') AND NOT is_shortcut
        ORDER BY burden DESC NULLS LAST, table_name LIMIT 10
    )
    SELECT fabric_private.html_section(
        'Worst tables', 'by files and deleted rows',
        fabric_private.html_table(
            '<th>Table<th>Status<th class="n">Files<th class="n">Mean size<th class="n">Deleted'
            '<th>File sizes<th>Files, 30 days',
            string_agg(format(
                E'<tr>%s<td>%s<td class="n">%s<td class="n">%s<td class="n">%s%s\n',
                fabric_private.html_named(table_name, reason), fabric_private.html_badge(status),
                fabric_private.html_number(file_count),
                coalesce(pg_size_pretty(mean_file_bytes), '&ndash;'),
                coalesce(round(100.0 * deleted_row_count / nullif(physical_row_count, 0)) || '%',
                         '&ndash;'),
                fabric_private.report_charts_of(table_name)),
                '' ORDER BY burden DESC NULLS LAST, table_name)),
        CASE WHEN EXISTS (SELECT FROM fabric.policies) THEN 'No check has found a problem.'
             ELSE 'No table is under a policy. Begin with '
                  '<code>SELECT fabric.set_policy(''*.*.*'')</code>.' END)
    FROM worst;
END;

CREATE FUNCTION fabric_private.report_file_sizes() RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT fabric_private.html_section(
        'File sizes', fabric_private.html_number(sum(files)) || ' files',
        fabric_private.html_histogram(array_agg(size_range ORDER BY bin),
                                      array_agg(files ORDER BY bin)),
        'No table has been checked.')
    FROM (SELECT bin, size_range, sum(file_count) AS files
          FROM fabric.fleet_file_sizes GROUP BY bin, size_range) b;
END;

-- Plots means, since totals would jump as tables come and go or a server fails.
CREATE FUNCTION fabric_private.report_trends() RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH daily AS (
        SELECT day, sum(file_count) / sum(table_count) AS files,
               sum(deleted_row_count) / sum(table_count) AS deleted_rows
        FROM fabric.fleet_history
        WHERE day >= (now() AT TIME ZONE 'UTC')::date - 30
        GROUP BY day
    )
    SELECT string_agg(section, '' ORDER BY place)
    FROM (VALUES (1, 'Files'), (2, 'Deleted rows')) trend (place, title),
         LATERAL (
             SELECT fabric_private.html_section(
                 title, 'daily mean for a table',
                 fabric_private.html_axes(
                     fabric_private.html_line(array_agg(day::timestamptz), array_agg(height)),
                     fabric_private.html_number(max(height)), min(day), max(day)),
                 'A trend needs two days of checks.')
             FROM (SELECT day, (ARRAY[files, deleted_rows])[place] FROM daily) d (day, height)
         ) s (section);
END;

CREATE FUNCTION fabric_private.report_savings() RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    WITH savings AS (TABLE fabric.savings), daily AS (
        SELECT *, max(greatest(used, nightly)) OVER () AS most
        FROM (SELECT day, sum(used_cu_hours)::numeric, sum(nightly_cu_hours)::numeric
              FROM savings GROUP BY day) d (day, used, nightly)
    )
    SELECT fabric_private.html_section(
        'Savings',
        format('an estimated %s CU-hours used, against %s for optimizing everything nightly',
               fabric_private.html_number(sum(used), 1), fabric_private.html_number(sum(nightly), 1)),
        fabric_private.html_axes(
            '<div class="bars">' || string_agg(format(
                '<div title="%s: %s used, %s nightly"><i style="height:%s%%"></i>'
                '<i class="other" style="height:%s%%"></i></div>',
                to_char(day, 'FMDD Mon'),
                fabric_private.html_number(used, 2), fabric_private.html_number(nightly, 2),
                ceil(100 * used / nullif(most, 0)), ceil(100 * nightly / nullif(most, 0))),
                '' ORDER BY day) || '</div>',
            fabric_private.html_number(max(most), 2) || ' CU-hours a day'
                || '<span class="key"><i></i>used <i class="other"></i>nightly</span>',
            min(day), max(day))
        || (SELECT string_agg(DISTINCT '<small>' || fabric_private.html(assumptions) || '</small>', '')
            FROM savings),
        'Savings are counted from the first policy on.')
    FROM daily;
END;

CREATE FUNCTION fabric_private.report_jobs() RETURNS text
LANGUAGE sql STABLE
BEGIN ATOMIC
    SELECT fabric_private.html_section(
        'Jobs', 'live ones, then the latest',
        fabric_private.html_table(
            '<th class="n">Job<th>Table<th>Action<th>Result<th class="n">Took<th class="n">Queued',
            string_agg(format(
                E'<tr><td class="n">%s%s<td>%s<td>%s<td class="n">%s<td class="n">%s\n', job_id,
                fabric_private.html_named(table_name, coalesce(error, detail, reason)),
                fabric_private.html(replace(action, '_', ' ')),
                fabric_private.html_badge(coalesce(outcome, state)),
                coalesce(round(extract(epoch FROM finished_at - submitted_at)) || ' s', '&ndash;'),
                fabric_private.html_time(queued_at)), '' ORDER BY finished_at DESC, job_id)),
        'No job has been queued.')
    FROM (SELECT * FROM fabric.jobs ORDER BY finished_at DESC, job_id LIMIT 10) j;
END;

CREATE FUNCTION fabric_private.report_style() RETURNS text
    LANGUAGE sql IMMUTABLE
    RETURN $$
:root { color-scheme: light dark; --page: #f4f6f8; --card: #fff; --ink: #1b2430; --dim: #5f6b7a;
  --rule: #e1e6ec; --other: #c3ccd6; --main: #14796b; --poor: #a35f00; --bad: #be2f35 }
@media (prefers-color-scheme: dark) { :root { --page: #11161c; --card: #1a212a; --ink: #e3e8ee;
  --dim: #95a2b1; --rule: #2b3541; --other: #4a5766; --main: #4cc2ae; --poor: #e9a94b; --bad: #f47f84 } }
* { box-sizing: border-box; margin: 0; print-color-adjust: exact }
body { display: grid; gap: 14px; max-width: 1400px; margin: auto; padding: 24px;
  font: 14px/1.4 Inter, "Segoe UI", system-ui, sans-serif; color: var(--ink); background: var(--page) }
header { display: flex; flex-wrap: wrap; gap: 4px 24px; justify-content: space-between; align-items: baseline }
h1 { font-size: 24px; letter-spacing: -.02em }
h2 { margin-bottom: 10px; font-size: 15px }
h2 small { display: inline; margin-left: 6px; font-weight: 400 }
small, th, figcaption, header p, .empty, .totals, .bars { color: var(--dim) }
small, figcaption, th { font-size: 12px }
small { display: block }
.empty, h2:has(+ .empty) { display: inline }
section { padding: 14px 18px; overflow-x: auto; background: var(--card);
  border: 1px solid var(--rule); border-radius: 10px; break-inside: avoid }
.totals, .charts { display: grid; gap: 14px }
.totals { grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)) }
.charts { grid-template-columns: repeat(auto-fit, minmax(min(520px, 100%), 1fr)) }
.totals b { display: block; font-size: 28px; line-height: 1.2; color: var(--tone, var(--ink)) }
.good { --tone: var(--main) } .poor { --tone: var(--poor) } .bad { --tone: var(--bad) }
.badge { padding: 2px 9px; border-radius: 10px; font-size: 12px; font-weight: 600;
  color: var(--tone, var(--dim)); background: color-mix(in srgb, currentColor 12%, transparent) }
table { width: 100%; border-collapse: collapse }
th, td { padding: 6px 10px; text-align: left; white-space: nowrap }
th { padding-top: 0; font-weight: 500 }
td { border-top: 1px solid var(--rule) }
tr > :first-child { padding-left: 0 } tr > :last-child { padding-right: 0 }
.n { text-align: right; font-variant-numeric: tabular-nums }
.target { width: 100%; min-width: 240px; white-space: normal; overflow-wrap: anywhere }
.target b { font-weight: 600 }
svg { display: block; width: 100%; height: 96px; overflow: visible }
polygon { fill: var(--main); opacity: .12 }
polyline { fill: none; stroke: var(--main); stroke-width: 1.5; stroke-linejoin: round;
  vector-effect: non-scaling-stroke }
figure > small { border-bottom: 1px dashed var(--rule) }
figcaption { display: flex; justify-content: space-between; padding: 3px 0 }
i { background: var(--main) } i.other { background: var(--other) }
.key { float: right }
.key i { display: inline-block; width: 9px; height: 9px; margin: 0 4px 0 8px; border-radius: 2px }
.bars { display: flex; gap: 1%; height: 96px; border-bottom: 1px solid var(--other); font-size: 11px }
.bars div { display: flex; flex: 1; align-items: end; justify-content: center; position: relative }
.bars i { flex: 1; max-width: 48px; border-radius: 2px 2px 0 0 }
.sizes { height: 124px; margin: 30px 0 22px }
.sizes div { flex-direction: column; align-items: center; justify-content: end }
.sizes i { flex: none; width: 100% }
.sizes div:nth-child(-n+5) i { background: #e39a2d }
.sizes em { font-style: normal }
.sizes span { position: absolute; top: calc(100% + 5px); white-space: nowrap }
td svg, td .sizes { width: 90px; height: 26px; margin: 0 }
td .sizes div { background: var(--page) }
td em, td .sizes span { display: none }
$$;

-- Compiling its queries would take longer than running them, and savings has many groups.
CREATE FUNCTION fabric.report() RETURNS text
    LANGUAGE sql STABLE SET jit = off SET work_mem = '64MB'
    RETURN concat(
        E'<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">\n',
        '<meta http-equiv="Content-Security-Policy" ',
        E'content="default-src ''none''; style-src ''unsafe-inline''">\n',
        E'<meta name="viewport" content="width=device-width, initial-scale=1">\n',
        '<title>Lakehouse health</title><style>', fabric_private.report_style(),
        E'</style></head><body>\n',
        fabric_private.report_header(), fabric_private.report_totals(),
        fabric_private.report_alerts(), fabric_private.report_worst_tables(),
        '<div class="charts">', fabric_private.report_file_sizes(), fabric_private.report_savings(),
        fabric_private.report_trends(), '</div>', fabric_private.report_jobs(), '</body></html>');

COMMENT ON FUNCTION fabric.report IS 'the fleet''s health, jobs and savings, as one HTML page';

GRANT EXECUTE ON FUNCTION
    fabric_private.html, fabric_private.html_number, fabric_private.html_time,
    fabric_private.html_badge, fabric_private.html_named, fabric_private.html_section,
    fabric_private.html_table, fabric_private.html_histogram, fabric_private.html_line,
    fabric_private.html_axes, fabric_private.report_header, fabric_private.report_totals,
    fabric_private.report_alerts, fabric_private.report_charts_of, fabric_private.report_worst_tables,
    fabric_private.report_file_sizes, fabric_private.report_trends, fabric_private.report_savings,
    fabric_private.report_jobs, fabric_private.report_style
TO fabric_reader;
