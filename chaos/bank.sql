-- The bank. No key or constraint guards it against a write that comes twice or late.
create table accounts (id integer primary key, balance bigint not null);
insert into accounts select id, 1000000 from generate_series(0, 39) id;
create table ledger (task text, leg text, account integer, amount integer, receipt text, fence integer);
create table checks (task text, number integer, fence integer);
create table statements (number integer, fence integer);
create index on statements (number);

-- What the harness saw. It is loaded once the run is over.
create table acknowledged (task text);
create table step_runs (task text, step text, fence integer);
create table crashes (worker text, how text);
create table faults (
  name text, node text, alone boolean, keeps boolean, moves_within_s integer, began timestamptz, settled timestamptz);

-- What the database saw. At each commit of a write, who really held the task or the singleton?
create table stale_writes (what text, fence integer);

create function witness_entry() returns trigger language plpgsql as $$ begin
  insert into stale_writes select tg_table_name || ' ' || new::text, new.fence
  where not exists (select from watchbill.tasks where id = new.task and state = 'running' and fence = new.fence);
  return null;
end $$;
create constraint trigger witness after insert on ledger initially deferred
  for each row execute function witness_entry();
create constraint trigger witness after insert on checks initially deferred
  for each row execute function witness_entry();

create function witness_step() returns trigger language plpgsql as $$ begin
  insert into stale_writes select 'step ' || new::text, new.fence
  where not exists (select from watchbill.tasks where seq = new.task and owner = new.node and fence = new.fence);
  return null;
end $$;
create constraint trigger witness after insert or update on watchbill.steps initially deferred
  for each row execute function witness_step();

create function witness_statement() returns trigger language plpgsql as $$ begin
  insert into stale_writes select 'statement ' || new.number, new.fence
  where not exists (select from watchbill.singletons where name = 'bookkeeper' and owner is not null and fence = new.fence);
  return null;
end $$;
create constraint trigger witness after insert on statements initially deferred
  for each row execute function witness_statement();

-- And from when to when did each node hold each task? The key also stops any fence from being given out twice.
create table holds (
  task text, fence integer, name text, key text, node text, began timestamptz, ended timestamptz,
  primary key (task, fence));

create function witness_hold() returns trigger language plpgsql as $$ begin
  update holds set ended = clock_timestamp() where task = old.id and fence = old.fence and ended is null;
  insert into holds select new.id, new.fence, new.name, new.key, new.owner, clock_timestamp() where new.owner is not null;
  return null;
end $$;
create trigger witness after update on watchbill.tasks
  for each row when (old.owner is distinct from new.owner or old.fence <> new.fence) execute function witness_hold();

-- How long after a fault its victim's long tasks were all running on other nodes. A retry of one of the bank's own
-- errors may change nodes at any time, and does not count.
create view takeovers as
select f.*, (
  select extract(epoch from max(next.began) - f.began)
  from holds h join holds next on next.task = h.task and next.fence = h.fence + 1
  where h.node = f.node and h.name = 'escrow' and h.ended between f.began and f.settled and next.node <> f.node
    and not exists (
      select from watchbill.events e join watchbill.tasks t on t.seq = e.task
      where t.id = h.task and e.fence = h.fence and e.kind = 'failed')
) as seconds
from faults f where f.alone;
