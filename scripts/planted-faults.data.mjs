// Each edit is [a file of the build, text that it has once, what replaces that]. `breaks` is what the checker may report.
// A fault with a `race` needs PostgreSQL to show. That is a scenario of test/store/interleaving, the operation to interrupt,
// and what interrupts it. The simulator must catch the others. `only` narrows its runs to the work and the faults that
// show one soonest, which unlike a chosen seed goes on working when the code changes.

const STUCK = ["G1", "G8"];

export const FAULTS = [
  {
    name: "a step is recorded with no fence check",
    only: "transfers,long pause",
    breaks: ["G5"],
    edits: [["store/queue/fence.js", " and t.owner = r.holder and t.fence = r.held for update", " for update"]],
  },
  {
    name: "an outcome is recorded with no fence check",
    only: "priorities,cron,cancels,slow store calls",
    breaks: ["G5", "G1"],
    edits: [["store/queue/fence.js", "} and t.owner = r.holder and t.fence = r.held`", "}`"]],
  },
  {
    name: "a step is recorded outside its transaction",
    only: "transfers",
    breaks: ["G3"],
    edits: [
      [
        "store/queue/attempt-store.js",
        "recordTransaction: (run, record) => database.transaction({",
        `recordTransaction: (run, record) => database.transaction({ ...run, *fenceAndRecord(value) { return value; } })
          .then((value) => database.run(() => recordWrites([record(value)]), ENGINE_WRITE)).then(onlyRow),
        unused: (run, record) => database.transaction({`,
      ],
    ],
  },
  {
    name: "a claim forgets the steps that are recorded",
    only: "sleeps",
    breaks: ["G2"],
    edits: [["store/queue/steps.js", "fence > 1", "fence > 2"]],
  },
  {
    name: "an idempotency key changes with the attempt",
    only: "retries",
    breaks: ["G4"],
    edits: [["execution/steps/function.js", "task.id, step]", "task.id, task.attempts, step]"]],
  },
  {
    name: "the eviction policy ignores the heartbeat counter",
    only: "burst",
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
    only: "loans,pause of every node",
    breaks: ["G6"],
    edits: [["liveness/eviction-policy.js", "OWN_GAP_MS = 1500", "OWN_GAP_MS = 60_000"]],
  },
  {
    name: "an evicted node may claim",
    only: "keys,transfers,cron,long pause",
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
    only: "transfers,flaky store calls",
    breaks: STUCK,
    edits: [["worker/slots.js", "unknownClaims.length > 0", "false"]],
  },
  {
    name: "a node waits for hints, and never polls",
    only: "burst,keys,step of a node's clock",
    breaks: STUCK,
    edits: [["maintenance/scheduler.js", "POLL_MS = 1000", "POLL_MS = 1e9"]],
  },
  {
    name: "a tuple's write is repeated after its reply was lost",
    only: "loans,approvals,flaky store calls",
    breaks: ["G1", "host"],
    edits: [
      ["store/space/tuples.js", "and not ${wasDoneBy(q `r.id`)} on conflict", "on conflict"],
      [
        "store/space/tuples.js",
        " and not ${wasDoneBy(q `t.id`)}`",
        " and not exists (select 1 from watchbill.tuple_events e where e.call_id = t.id and e.at >= t.written_at)`",
      ],
    ],
  },
  {
    name: "a key's limit does not count the tasks that run",
    only: "keys",
    breaks: ["G7"],
    edits: [["store/limits/key-queues.js", "Infinity) - busy", "Infinity)"]],
  },
  {
    name: "a singleton does not stop when its heartbeats fail",
    only: "loans,isolation",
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
    only: "own promises,kill",
    breaks: STUCK,
    edits: [["store/waits/rechecks.js", "rows.length > 0", "false"]],
  },
  {
    name: "the wait that is listed first wins a race",
    only: "races,pauses,store outage",
    breaks: ["G2"],
    edits: [["execution/pending-waits.js", "a.event.at - b.event.at || a.event.seq - b.event.seq", "0"]],
  },
  {
    name: "a task dies of a crash in which it did not run alone",
    only: "poison",
    breaks: ["G9"],
    edits: [
      ["store/leases/crashes.js", "task.aloneFence !== task.fence", "false"],
      ["worker/slots.js", "task.crashes >= CRASHES_TO_ISOLATE", "false"],
    ],
  },
  {
    name: "an old node's settings replace a new one's",
    only: "deploys,kill",
    breaks: ["G1"],
    edits: [["store/leases/declarations.js", "a.version > b.version ? a : b", "b"]],
  },
  {
    name: "a paused schedule ticks",
    only: "cron,pauses",
    breaks: ["G1"],
    edits: [
      ["store/schedules/tick.js", "and not ${isPaused(name)}", ""],
      ["maintenance/cron/ticker.js", "rows.filter(({ isPaused }) => !isPaused)", "rows"],
    ],
  },
  {
    name: "history is never trimmed",
    only: "long history",
    breaks: ["G7"],
    edits: [["store/contract/admin.js", "HISTORY_CLAIMS = 50", "HISTORY_CLAIMS = 5000"]],
  },
  {
    name: "a task that suspends does not look for a message that has just come",
    only: "messages,rounds,slow store calls",
    breaks: STUCK,
    edits: [["store/queue/outcomes.js", "wakeReceivers(receiving.map(({ task }) => task.seq))", "wakeReceivers([])"]],
  },
  {
    name: "the newest message is received first",
    only: "messages",
    breaks: ["G1"],
    edits: [["store/messages/receive.js", "order by t.name, t.seq limit 1", "order by t.name, t.seq desc limit 1"]],
  },
  {
    name: "the chunks of a step that was taken over are not reset",
    only: "streams,kill",
    breaks: ["G2"],
    edits: [["execution/stream-writer.js", "of end.abandoned", "of []"]],
  },
  {
    name: "a reader that resumes is not told of a reset",
    only: "streams",
    breaks: ["G2"],
    edits: [["client/streams/stream-view.js", ">= (resetFrom ?? Infinity)", ">= Infinity"]],
  },
  {
    name: "a task that fails its batch kills its neighbours",
    only: "batches",
    breaks: ["G1"],
    edits: [
      ["store/limits/batches.js", "failures >= aloneAfter ? 1 : Math.max(1, Math.floor(max / 2 ** failures))", "max"],
      ["execution/failure-outcome.js", "isLastTry && ", "isLastTry || false && "],
    ],
  },
  {
    name: "a shared limit does not count the tasks that run",
    only: "shared limits",
    breaks: ["G7"],
    edits: [["store/limits/shared-limits.js", "concurrency - row.running", "concurrency"]],
  },
  {
    name: "a new round has the idempotency keys of the last",
    only: "rounds",
    breaks: ["G4"],
    edits: [["execution/steps/function.js", "task.round === 0", "true"]],
  },
  {
    name: "a deletion does not wake the parent that joins its task",
    only: "children,deletions",
    breaks: STUCK,
    edits: [["store/admin/delete.js", "wakeJoined(parents)", "wakeJoined([])"]],
  },
  {
    name: "a deletion leaves its task's chunks behind",
    only: "streams,deletions",
    breaks: ["G7"],
    edits: [["store/retention/details.js", ", q `watchbill.chunks`]", "]"]],
  },
  {
    name: "a successor is not the first of its key",
    only: "successors",
    breaks: ["G7"],
    edits: [["store/limits/successors.js", "t.state, t.seq limit 1", "t.state, t.seq desc limit 1"]],
  },
  {
    name: "a parked attempt goes on without a slot",
    only: "parking,transfers",
    breaks: ["G7"],
    edits: [["worker/occupancy.js", " || this.#holders.size >= this.#slots", ""]],
  },
  {
    name: "a claim under a shared limit does not check whether another name's came in between",
    race: ["a shared limit", "a claims a push", "b claims a pull"],
    breaks: ["limit"],
    edits: [["store/limits/shared-limits.js", "for update) = ${this.#row.claimedBy}", "for update) is not null"]],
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
    edits: [["store/queue/outcomes.js", "markTasksKeysDirty(keyed)", "false"]],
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
    edits: [["store/limits/key-queues.js", "l.key = r.key and l.opened_by = r.opened_by", "l.key = r.key"]],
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
