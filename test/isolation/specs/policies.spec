# Calls that change policies wait for each other, and never deadlock.

setup { SELECT fabric.pause(), fabric.set_policy('*.*.*'), fabric.set_policy('sales.dbo.a'); }
teardown { SELECT fabric.drop_policy('*.*.*'); }

session s1
setup { BEGIN; }
step set_b { SELECT fabric.set_policy('sales.dbo.b', optimize => false); }
step set_a { SELECT fabric.set_policy('sales.dbo.a', optimize => false); }
step set_cap { SELECT fabric.set_budget('sales', cu_hours_per_day => 20); }
step commit1 { COMMIT; }

session s2
step drop_a { SELECT fabric.drop_policy('sales.dbo.a'); }
step vacuum_a { SELECT fabric.set_policy('sales.dbo.a', vacuum => true); }
step set_sessions { SELECT fabric.set_budget('sales', max_sessions => 1); }
step show_a { SELECT optimize, vacuum FROM fabric.policies WHERE pattern = 'sales.dbo.a'; }
step show_budget { SELECT cu_hours_per_day, max_sessions FROM fabric.budgets; }

# drop_policy must not hold the policy's row while it waits for the lakehouse.
permutation set_b drop_a set_a commit1 show_a

# Neither call loses what the other set.
permutation set_a vacuum_a commit1 show_a
permutation set_cap set_sessions commit1 show_budget

# A budget does not wait for a policy.
permutation set_b set_sessions set_cap commit1
