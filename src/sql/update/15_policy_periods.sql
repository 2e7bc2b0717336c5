
-- A period that mixes signs could overflow.  This rewrites it as the length that it compared as.
UPDATE fabric_private.policy
SET check_every = justify_interval(check_every), vacuum_every = justify_interval(vacuum_every),
    cooldown = justify_interval(cooldown), quiet_for = justify_interval(quiet_for)
WHERE EXISTS (
    SELECT FROM unnest(ARRAY[check_every, vacuum_every, cooldown, quiet_for]) period
    WHERE date_trunc('month', period) < '0' OR extract(day FROM period) < 0
       OR period < date_trunc('day', period));
