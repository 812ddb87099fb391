import type { Summary } from "../api/types.js";
import { bytes, short } from "./format.js";
import { Badge } from "./parts/basics.js";
import { toggleExactTimes, useExactTimes } from "./parts/when.js";
import { go, link, type Page } from "./route.js";
import { countIn, tasksIn } from "./summary.js";

export const SEARCH_ID = "find";

export const TITLES: Record<Page, string> = {
  overview: "Overview",
  history: "History",
  tasks: "Tasks",
  task: "Task",
  dead: "Dead letters",
  fleet: "Fleet",
  schedules: "Schedules",
  limits: "Limits",
  waiters: "Waiters",
  spaces: "Tuple spaces",
};

/** In the order of the menu. */
const ICONS = {
  overview: "M3 12h4l3-7 4 14 3-7h4",
  history: "M5 20v-7M10 20V5M15 20v-9M20 20v-5",
  tasks: "M9 6h11M9 12h11M9 18h11M4 6h.5M4 12h.5M4 18h.5",
  dead: "M12 4 3 19h18zM12 10v4M12 16.5v.1",
  fleet: "M4 4.5h16v6H4zM4 13.5h16v6H4zM7.5 7.5h.1M7.5 16.5h.1",
  schedules: "M12 3.5a8.5 8.5 0 1 0 .1 0zM12 7.5V12l3 2",
  limits: "M4 17a8.5 8.5 0 1 1 16 0M12 14l4-5",
  waiters: "M7 4h10M7 20h10M8 4c0 8 8 8 8 16M16 4c0 8-8 8-8 16",
  spaces: "M8 4H5v16h3M16 4h3v16h-3M10 12h.1M14 12h.1",
} as const;

export const Brand = () => (
  <a class="brand" href={link("overview")}>
    <svg viewBox="0 0 24 24" aria-hidden="true">
      <path d="M6 7.5h7M9 12h7M12 16.5h6" />
    </svg>
    Watchbill
  </a>
);

function FindTask() {
  function find(event: SubmitEvent): void {
    event.preventDefault();
    const form = event.currentTarget as HTMLFormElement;
    const id = (new FormData(form).get("id") as string).trim();
    form.reset();
    if (id) go("task", { id });
  }
  const label = "Find a task by id";
  return (
    <form role="search" onSubmit={find}>
      <input id={SEARCH_ID} name="id" type="search" placeholder={label} aria-label={label} autocomplete="off" />
    </form>
  );
}

interface SidebarProps {
  readonly page: Page | undefined;
  readonly summary: Summary | undefined;
  readonly isLive: boolean;
}

export function Sidebar({ page, summary, isLive }: SidebarProps) {
  const { queues = [], problems = [], nodes } = summary ?? {};
  const isExact = useExactTimes();
  const marks = {
    overview: problems.length > 0 && <Badge tone="warn">{problems.length}</Badge>,
    dead: tasksIn(queues, "dead") > 0 && <Badge tone="bad">{countIn(queues, "dead", short)}</Badge>,
    fleet: nodes !== undefined && <Badge tone={nodes > 0 ? "plain" : "bad"}>{nodes}</Badge>,
  };
  return (
    <aside>
      <Brand />
      <FindTask />
      <nav aria-label="Pages">
        {(Object.keys(ICONS) as (keyof typeof ICONS)[]).map((item) => (
          <a href={link(item)} aria-current={item === (page === "task" ? "tasks" : page) ? "page" : undefined}>
            <svg viewBox="0 0 24 24" aria-hidden="true">
              <path d={ICONS[item]} />
            </svg>
            {TITLES[item]}
            {marks[item as keyof typeof marks]}
          </a>
        ))}
      </nav>
      {summary && (
        <footer>
          <div class={`pulse ${isLive ? "good" : "bad"}`}>{isLive ? "Live" : "Disconnected"}</div>
          <label class="row tight">
            <input type="checkbox" checked={isExact} onChange={toggleExactTimes} /> Exact times
          </label>
          <details class="minor">
            <summary>
              {summary.store.dialect === "sqlite" ? "SQLite" : "PostgreSQL"}, {bytes(summary.store.sizeBytes)}
            </summary>
            <div class="text">{summary.store.location}</div>
          </details>
          <div class="minor">Watchbill {summary.version}</div>
        </footer>
      )}
    </aside>
  );
}
