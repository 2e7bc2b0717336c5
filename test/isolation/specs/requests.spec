# Transactions that ask for work on the same tables queue each job once, and do not fail.

setup { SELECT fabric.pause(); }
teardown { SELECT count(fabric.cancel(job_id)) FROM fabric.jobs WHERE finished_at IS NULL; }

# The short time-out decides which of the two finds a deadlock.
session s1
setup { BEGIN; SET LOCAL deadlock_timeout = '5min'; }
step a1 { SELECT decision FROM fabric.maybe_optimize('sales.dbo.a'); }
step b1 { SELECT decision FROM fabric.maybe_optimize('sales.dbo.b'); }
step c1 { SELECT decision FROM fabric.maybe_optimize('sales.dbo.c'); }
step commit1 { COMMIT; }
step rollback1 { ROLLBACK; }

session s2
setup { BEGIN; SET LOCAL deadlock_timeout = '10ms'; }
step c2 { SELECT decision FROM fabric.maybe_optimize('sales.dbo.c'); }
step b2 { SELECT decision, reason FROM fabric.maybe_optimize('sales.dbo.b'); }
step a2 { SELECT decision, reason FROM fabric.maybe_optimize('sales.dbo.a'); }
step commit2 { COMMIT; }
step jobs { SELECT table_name FROM fabric.jobs WHERE state = 'queued' ORDER BY 1; }

# Opposite orders: on tables that nothing has stored yet, and then again.
permutation a1 b1 c2 c1 b2(*) a2(*) commit2 commit1 jobs
permutation a1 b1 c2 c1 b2(*) a2(*) commit2 commit1 jobs

# Two equal requests.
permutation a1 a2 commit1 commit2 jobs
permutation a1 a2 rollback1 commit2 jobs
