// Each edit is [a file of the build, text that it has once, what replaces that]. `breaks` is what the checker may report.
// A fault with a `race` needs PostgreSQL to show. That is a scenario of test/store/interleaving, the operation to interrupt,
// and what interrupts it. The simulator must catch the others. For one that few seeds show, `fromSeed` only saves time.

const STUCK = ["G1", "G8"];

export const FAULTS = [
  {
    name: "a step is recorded with no fence check",
    breaks: ["G5"],
    edits: [["store/queue/fence.js", " and t.owner = r.holder and t.fence = r.held for update", " for update"]],
  },
  {
    name: "an outcome is recorded with no fence check",
    breaks: ["G5", "G1"],
    edits: [["store/queue/fence.js", "} and t.owner = r.holder and t.fence = r.held`", "}`"]],
  },
  {
    name: "a step is recorded outside its transaction",
    breaks: ["G3"],
    edits: [
      [
        "store/queue/queue-store.js",
        "recordTransaction: (run, record) => database.transaction({",
        `recordTransaction: (run, record) => database.transaction({ ...run, *fenceAndRecord(value) { return value; } })
          .then((value) => database.run(() => recordWrites([record(value)]), ENGINE_WRITE)).then(onlyRow),
        unused: (run, record) => database.transaction({`,
      ],
    ],
  },
  {
    name: "a claim forgets the steps that are recorded",
    breaks: ["G2"],
    edits: [["store/queue/steps.js", "fence > 1", "fence > 2"]],
  },
  {
    name: "an idempotency key changes with the attempt",
    breaks: ["G4"],
    edits: [["execution/steps/function.js", "task.id, step]", "task.id, task.attempts, step]"]],
  },
  {
    name: "the eviction policy ignores the heartbeat counter",
    breaks: ["G6"],
    edits: [["liveness/eviction-policy.js", "before?.lease.beat === lease.beat", "before"]],
  },
  {
    name: "an eviction ignores a heartbeat that came after the decision to evict",
    race: ["claims", "evict b as silent", "b has a heartbeat"],
    breaks: ["eviction"],
    edits: [["store/leases/evictions.js", "and heartbeat = ${beat}", ""]],
  },
  {
    name: "a node counts through its own pause",
    fromSeed: 62,
    breaks: ["G6"],
    edits: [["liveness/eviction-policy.js", "OWN_GAP_MS = 1500", "OWN_GAP_MS = 60_000"]],
  },
  {
    name: "an evicted node may claim",
    breaks: ["G5"],
    edits: [["store/leases/leases.js", "where id = ${owner} and evicted is null", ""]],
  },
  {
    name: "a wake-up is lost when a task suspends just too late",
    race: ["tuples", "suspend to read, and wake", "write again, and wake"],
    breaks: ["wake-up"],
    edits: [["store/waits/tuple-waits.js", "suspended.length > 0", "false"]],
  },
  {
    name: "a claim whose reply was lost is never released",
    breaks: STUCK,
    edits: [["worker/slots.js", "unknownClaims.length > 0", "false"]],
  },
  {
    name: "a node waits for hints, and never polls",
    fromSeed: 111,
    breaks: STUCK,
    edits: [["maintenance/scheduler.js", "POLL_MS = 1000", "POLL_MS = 1e9"]],
  },
  {
    name: "a tuple's write is repeated after its reply was lost",
    breaks: ["G1", "host"],
    edits: [
      ["store/space/tuples.js", "and not ${wasDoneBy(id)} on conflict", "on conflict"],
      [
        "store/space/tuples.js",
        " and not ${wasDoneBy(id)}`",
        " and not exists (select 1 from watchbill.tuple_events e where e.call_id = t.id and e.at >= t.written_at)`",
      ],
    ],
  },
  {
    name: "a key's limit does not count the tasks that run",
    breaks: ["G7"],
    edits: [["store/limits/key-queues.js", "Infinity) - busy", "Infinity)"]],
  },
  {
    name: "a singleton does not stop when its heartbeats fail",
    fromSeed: 249,
    breaks: ["G5"],
    edits: [["maintenance/singleton-runner.js", "SINGLETON_GRACE_MS = 2500", "SINGLETON_GRACE_MS = 25_000"]],
  },
  {
    name: "a singleton's transaction is not fenced",
    race: ["claims", "a runs a singleton", "evict a"],
    breaks: ["holder"],
    edits: [["store/leases/singletons.js", "(${held}) is not null", "true"]],
  },
  {
    name: "a task that was suspended too soon is forgotten when its node ends",
    breaks: STUCK,
    edits: [["store/waits/rechecks.js", "rows.length > 0", "false"]],
  },
  {
    name: "the wait that is listed first wins a race",
    breaks: ["G2"],
    edits: [["execution/pending-waits.js", "a.event.at - b.event.at || a.event.seq - b.event.seq", "0"]],
  },
  {
    name: "a task dies of a crash in which it did not run alone",
    breaks: ["G9"],
    edits: [
      ["store/leases/crashes.js", "task.aloneFence !== task.fence", "false"],
      ["worker/slots.js", "task.crashes >= CRASHES_TO_ISOLATE", "false"],
    ],
  },
  {
    name: "an old node's settings replace a new one's",
    breaks: ["G1"],
    edits: [["store/leases/declarations.js", "a.version > b.version ? a : b", "b"]],
  },
  {
    name: "a paused schedule ticks",
    breaks: ["G1"],
    edits: [
      ["store/schedules/tick.js", "and not ${isPaused(name)}", ""],
      ["maintenance/cron/ticker.js", "rows.filter(({ isPaused }) => !isPaused)", "rows"],
    ],
  },
  {
    name: "history is never trimmed",
    breaks: ["G7"],
    edits: [["store/queue/history.js", "HISTORY_CLAIMS = 50", "HISTORY_CLAIMS = 5000"]],
  },
  {
    name: "a cancel's cascade is dropped before it reaches the children",
    race: ["a running family", "a child spawns", "cancel"],
    breaks: ["orphan"],
    edits: [["store/admin/cascades.js", "children.filter(({ detached }) => !detached)", "[]"]],
  },
  {
    name: "a parent that suspends does not check whether its children have ended",
    race: ["joins", "the root joins", "a child completes"],
    breaks: ["wake-up"],
    edits: [["store/queue/outcomes.js", "...joining.map(({ task }) => task.seq)", ""]],
  },
  {
    name: "a finished task does not mark its key as dirty",
    race: ["keys", "complete, and c looks", "a claims"],
    breaks: ["wake-up"],
    edits: [["store/queue/outcomes.js", "markKeysDirty(outcomes.map(({ task }) => task))", "false"]],
  },
  {
    name: "a child ends without locking its parent",
    race: ["a waiting parent", "the first completes", "the second completes"],
    breaks: ["wake-up"],
    edits: [["store/queue/outcomes.js", "lockTasks([...parents, ", "lockTasks(["]],
  },
  {
    name: "a child is cancelled without locking its parent",
    race: ["joins", "cancel a child", "the root joins"],
    breaks: ["wake-up"],
    edits: [["store/admin/cancel.js", "lockTasks([...seqs, ...parents])", "lockTasks(seqs)"]],
  },
  {
    name: "a fence reads its task's row without locking it",
    race: ["claims", "record steps", "evict the holder"],
    breaks: ["holder"],
    edits: [["store/queue/fence.js", "r.held for update", "r.held"]],
  },
  {
    name: "a lease is deleted without its lock",
    race: ["claims", "a claims", "evict a"],
    breaks: ["orphan"],
    edits: [["store/leases/evictions.js", " and ${isLocked}", ""]],
  },
  {
    name: "a limited claim does not check whether another came in between",
    race: ["a fleet-wide limit", "a claims", "retry, and b claims"],
    breaks: ["limit"],
    edits: [["store/limits/limited-claim.js", " and claimed_by = ${claimedBy}", ""]],
  },
  {
    name: "a claim closes a key's queue that was opened again after it looked",
    race: ["keys", "a claims", "complete, and c looks"],
    breaks: ["wake-up"],
    edits: [["store/limits/key-queues.js", "l.key = r.key) = r.opened_by", "l.key = r.key) is not null"]],
  },
  {
    name: "a cancel overtakes a retry of the same family",
    race: ["a cancelled family", "retry", "cancel"],
    breaks: ["orphan"],
    edits: [["store/admin/cascades.js", "retryAhead !== null", "false"]],
  },
  {
    name: "a taker's follow-up is lost",
    race: ["tuples", "write again, and wake", "cancel"],
    breaks: ["wake-up"],
    edits: [["store/waits/tuple-waits.js", "followUps.length === 0", "true"]],
  },
  {
    name: "retention deletes a task that was retried after it looked",
    race: ["retention", "prune", "retry"],
    breaks: ["pruning"],
    edits: [["store/retention/retention.js", " and t.ended_at + 0 = r.ended_at", ""]],
  },
];
