-- Paused, so that no job starts.
SELECT fabric.pause();

-- The most specific policy wins, whatever the order in which they were set.
SELECT fabric.set_policy('dbo.factsales', check_every => '5 minutes', vorder => true);
SELECT fabric.set_policy('SALES.*.*', optimize => false);
SELECT fabric.set_policy('*s');
SELECT fabric.set_policy('*.*.CUSTOMER*');
SELECT fabric.set_policy('Cust*', allowed_from => '22:00', allowed_until => '06:00', time_zone => 'Europe/Paris');
SELECT table_name, policy FROM fabric.fleet ORDER BY 1;
SELECT pattern, table_count, check_every_seconds, optimize, vacuum, statistics, vorder, allowed_from
FROM fabric.policies ORDER BY pattern COLLATE "C";

-- Setting a pattern again changes only what is given.
SELECT fabric.set_policy('sales.dbo.FactSales', optimize => false, quiet_for => '15 min');
SELECT fabric.set_policy('sales.dbo.FactSales', check_every => '2 hours', vacuum => NULL);
SELECT check_every_seconds, optimize, vacuum, vorder, quiet_for_seconds
FROM fabric.policies WHERE pattern = 'sales.dbo.FactSales';
SET TimeZone = 'Asia/Tokyo';
SELECT fabric.set_policy('Cust*', allowed_until => '05:00');
RESET TimeZone;
SELECT allowed_from, allowed_until, time_zone FROM fabric.policies WHERE pattern = 'sales.dbo.cust*';

-- A setting is cleared on request.
SELECT fabric.reset_policy('factsales', 'check_every', ' VOrder ');
SELECT check_every_seconds, optimize, vacuum, vorder, quiet_for_seconds
FROM fabric.policies WHERE pattern = 'sales.dbo.FactSales';
SELECT fabric.reset_policy('*.dbo.Cust*', 'allowed_from', 'allowed_until');
SELECT allowed_from, allowed_until, time_zone FROM fabric.policies WHERE pattern = 'sales.dbo.cust*';

-- A period under a minute is said back.
SELECT fabric.set_policy('factsales', check_every => '1', cooldown => '30.5', quiet_for => '0');

-- Dropping a policy hands its tables on.
SELECT fabric.drop_policy('factsales'), fabric.drop_policy('sales.*.*');
SELECT table_name, policy FROM fabric.fleet ORDER BY 1;
SELECT topic, detail FROM fabric.explain('DimStore');

-- Mistakes store nothing.
\set SHOW_CONTEXT never
SELECT fabric.set_policy('sales.*');
SELECT fabric.set_policy('dbo."*"');
SELECT fabric.set_policy('dbo.Fact_ales*');
SELECT fabric.set_policy('nowhere*.*.*');
SELECT fabric.set_policy('/data/*');
SELECT fabric.set_policy(NULL);
SELECT fabric.set_policy('*', check_every => '0');
SELECT fabric.set_policy('*', check_every => '4000000 months -119999999 days');
SELECT fabric.set_policy('*', quiet_for => '4000000 months -119999999 days');
SELECT fabric.set_policy('*', cooldown => '100000000 days -2399999999 hours');
SELECT fabric.set_policy('*', vacuum_every => '-4000000 months 120000001 days');
SELECT fabric.set_policy('*', deleted_share => 20);
SELECT fabric.set_policy('*', allowed_from => '22:00');
SELECT fabric.set_policy('*', allowed_from => '00:00', allowed_until => '24:00');
SELECT fabric.set_policy('*', time_zone => '+02');
SELECT fabric.set_policy('*', time_zone => 'Mars/Olympus');
SET timezone_abbreviations = 'Australia';
SELECT fabric.set_policy('*', time_zone => 'SAT');
RESET timezone_abbreviations;
SELECT fabric.reset_policy('DimStore', 'vacuum');
SELECT fabric.reset_policy('*s', 'pattern');
SELECT fabric.drop_policy('sales.dbo.*z');
SELECT count(*) FROM fabric.policies;

SELECT fabric.set_budget('sales', cu_hours_per_day => -1);
SELECT fabric.set_budget('sales', 12.5, max_sessions => 1);
SELECT cu_hours_per_day, used_cu_hours, max_sessions, session_cu FROM fabric.budgets;
SELECT fabric.set_budget('sales', cu_hours_per_day => 'NaN');
SELECT fabric.set_budget('sales', session_cu => 4);
SELECT cu_hours_per_day, used_cu_hours, max_sessions, session_cu FROM fabric.budgets;
SELECT fabric.reset_budget('sales', 'cu_hours_per_day', 'max_sessions');
SELECT cu_hours_per_day, used_cu_hours, max_sessions, session_cu FROM fabric.budgets;
SELECT fabric.reset_budget('sales', 'capacity_id');

SELECT fabric.resume('sales');

-- BI tools need plain types.
SELECT attrelid::regclass, attname, atttypid::regtype
FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
WHERE relnamespace = 'fabric'::regnamespace AND relkind = 'v'
  AND atttypid <> ALL ('{text, boolean, integer, bigint, float8, date, time, timestamptz}'::regtype[]);
