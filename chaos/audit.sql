-- Each query follows its title, and gives the rows that break it.

-- Nothing lost: every acknowledged enqueue is a task
select task from acknowledged where task not in (select id from watchbill.tasks);

-- No stuck task: every task is done
select id, name, state, owner, error from watchbill.tasks where state <> 'done';

-- Nothing lost, nothing doubled: every transfer has one debit and one credit, of its own amount
select t.id, array_agg(l.leg || ' ' || l.amount) as entries
from (select id, (input::json ->> 'amount')::integer as amount from watchbill.tasks where name <> 'payroll') t
  full join ledger l on l.task = t.id
group by t.id, t.amount
having array_agg(l.amount order by l.leg) is distinct from array[t.amount, -t.amount];

-- Nothing lost, nothing doubled: every escrow was checked 14 times, once each
select t.id, array_agg(c.number order by c.number) as numbers
from watchbill.tasks t left join checks c on c.task = t.id where t.name = 'escrow'
group by t.id having count(c.number) <> 14 or count(distinct c.number) <> 14;

-- The money adds up: every balance matches the ledger, and the total has not changed
select id, balance from accounts a
where balance <> 1000000 + (select coalesce(sum(amount), 0) from ledger where account = a.id)
  or (select sum(balance - 1000000) from accounts) <> 0;

-- Every payroll made three children, and saw all three paid
select p.id, p.result, count(c.id) as children
from watchbill.tasks p left join watchbill.tasks c on c.parent = p.seq
where p.name = 'payroll' group by p.id, p.result having count(c.id) <> 3 or p.result is distinct from '3';

-- A step has one outcome: both entries and the task's result carry the same receipt
select l.task, l.leg, l.receipt, t.result from ledger l join watchbill.tasks t on t.id = l.task
where t.result is distinct from to_json(l.receipt)::text;

-- A recorded step never ran again
select r.* from step_runs r join watchbill.tasks t on t.id = r.task
  join watchbill.steps s on s.task = t.seq and s.name = r.step
where r.fence > s.fence;

-- No stale write: whoever committed still held the task or the singleton
select * from stale_writes;

-- The singleton had one holder at a time: its statements have no gap or twin, and their fences never fall
select * from (
  select *, row_number() over in_order as place, lag(fence) over in_order as fence_before
  from statements window in_order as (order by number)) s
where number <> place or fence < fence_before;

-- Limits held: one withdrawal at a time for each account, and three in all
with changes as (
  select key, began as at, 1 as change from holds where name = 'withdrawal'
  union all select key, ended, -1 from holds where name = 'withdrawal')
select * from (
  select key, at, sum(change) over (partition by key order by at) as of_key, sum(change) over (order by at) as in_all
  from changes) c
where of_key > 1 or in_all > 3;

-- No host process crashed, hung, or outlived its stop()
select * from crashes;

-- Work left a dead, frozen or cut-off worker in time
select name, node, began, seconds from takeovers
where moves_within_s is not null and (seconds is null or seconds > moves_within_s);

-- A live worker kept its tasks: no lone fault cost a bystander its lease, or a victim that could still beat
select f.name, f.began, e.node, e.grounds from faults f
  join watchbill.evictions e on to_timestamp(e.at / 1000.0) between f.began and f.settled
where f.alone and (f.keeps or e.node <> f.node);
