import { type ComponentChildren as Children, createContext } from "preact";
import { useContext } from "preact/hooks";
import type { TaskState } from "../../../store/contract.js";
import type { Failure } from "../api.js";
import type { Live } from "../live.js";
import { link } from "../route.js";

export type Tone = "good" | "busy" | "warn" | "bad" | "calm" | "plain";

export const STATE_TONES: Record<TaskState, Tone> = {
  scheduled: "plain",
  waiting: "warn",
  running: "busy",
  suspended: "calm",
  done: "good",
  dead: "bad",
  cancelled: "plain",
};

export const Badge = ({ tone, children }: { tone: Tone; children: Children }) => (
  <span class={`badge ${tone}`}>{children}</span>
);

export const State = ({ state }: { state: TaskState }) => <Badge tone={STATE_TONES[state]}>{state}</Badge>;

export const None = () => <span class="faint">–</span>;

export const TaskLink = ({ id }: { id: string }) => (
  <a class="mono id" href={link("task", { id })}>
    {id}
  </a>
);

export function Heading({ title, about, children }: { title: Children; about?: Children; children?: Children }) {
  return (
    <header class="heading">
      <div>
        <h1>{title}</h1>
        {about && <p>{about}</p>}
      </div>
      <div class="row">{children}</div>
    </header>
  );
}

export function Card({ title, aside, children }: { title?: string; aside?: Children; children: Children }) {
  return (
    <section class="card" aria-label={title}>
      {title && (
        <header>
          <h2>{title}</h2>
          {aside}
        </header>
      )}
      {children}
    </section>
  );
}

export function Empty({ title, children }: { title: string; children?: Children }) {
  return (
    <div class="empty">
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  );
}

interface NoticeProps {
  readonly tone: Tone;
  readonly message: string;
  readonly remedy?: string | undefined;
  readonly children?: Children;
}

export function Notice({ tone, message, remedy, children }: NoticeProps) {
  // Our own sentences mark names of options and commands as Markdown does.
  const marked = (text: string) => text.split("`").map((part, index) => (index % 2 ? <code>{part}</code> : part));
  return (
    <div class={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      <strong>{marked(message)}</strong> {remedy && marked(remedy)} {children}
    </div>
  );
}

export const Held = () => (
  <div class="held notice calm" role="status">
    This list stands still while you point at it.
  </div>
);

export const Outdated = ({ failure: { message, remedy } }: { failure: Failure }) => (
  <Notice tone="bad" message={message} remedy={`${remedy} What you see is from before.`} />
);

/** While it is false, the top of the page says that everything is out of date. */
export const IsLiveContext = createContext(true);

/** Shows a request's data, or its error. Data that could not be refreshed stays, under a notice. */
export function Loaded<Answer>({ live, children }: { live: Live<Answer>; children: (data: Answer) => Children }) {
  const { data, failure } = live;
  const isPageLive = useContext(IsLiveContext);
  const isFinal = failure?.status === 400 || failure?.status === 404;
  if (data && !isFinal) {
    return (
      <>
        {failure && isPageLive && <Outdated failure={failure} />}
        {children(data)}
        {live.isHeld && <Held />}
      </>
    );
  }
  return (
    <Card>
      {failure ? <Empty title={failure.message}>{failure.remedy}</Empty> : <div class="empty loading">Loading…</div>}
    </Card>
  );
}

export function Tabs({
  label,
  tabs,
}: {
  label: string;
  tabs: readonly { href: string; on: boolean; text: Children }[];
}) {
  return (
    <nav class="tabs" aria-label={label}>
      {tabs.map(({ href, on, text }) => (
        <a href={href} aria-current={on ? "true" : undefined}>
          {text}
        </a>
      ))}
    </nav>
  );
}
