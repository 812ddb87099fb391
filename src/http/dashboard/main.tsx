import "uplot/dist/uPlot.min.css";
import "./styles/base.css";
import "./styles/layout.css";
import "./styles/parts.css";
import "./styles/tables.css";
import "./styles/forms.css";
import "./styles/task.css";
import { type FunctionComponent, render } from "preact";
import { useEffect } from "preact/hooks";
import { Dialogs } from "./actions/dialog.js";
import { Toasts } from "./actions/toasts.js";
import { hasToken, type Params, setToken, takeTokenFromLink } from "./api.js";
import { usePolled } from "./live.js";
import { DeadLetters } from "./pages/dead.js";
import { Fleet } from "./pages/fleet.js";
import { History } from "./pages/history.js";
import { Limits } from "./pages/limits.js";
import { Overview } from "./pages/overview.js";
import { Schedules } from "./pages/schedules.js";
import { Spaces } from "./pages/spaces.js";
import { Task } from "./pages/task/task.js";
import { Tasks } from "./pages/tasks.js";
import { Waiters } from "./pages/waiters.js";
import { Card, Empty, IsLiveContext, Notice, Outdated } from "./parts/basics.js";
import { link, type Page, useRoute } from "./route.js";
import { useScrollMemory } from "./scroll.js";
import { Brand, SEARCH_ID, Sidebar, TITLES } from "./sidebar.js";
import { readSummary, SummaryContext } from "./summary.js";

const PAGES: Record<Page, FunctionComponent<{ params: Params }>> = {
  overview: Overview,
  history: History,
  tasks: Tasks,
  task: Task,
  dead: DeadLetters,
  fleet: Fleet,
  schedules: Schedules,
  limits: Limits,
  waiters: Waiters,
  spaces: Spaces,
};

function App() {
  const route = useRoute();
  const { data: summary, failure } = usePolled("summary", readSummary, { everyMs: 2000 });
  const page = Object.hasOwn(PAGES, route.page) ? (route.page as Page) : undefined;
  const View = page ? PAGES[page] : NoSuchPage;
  useEffect(() => {
    document.title = page ? `${TITLES[page]} · Watchbill` : "Watchbill";
  }, [page]);
  useScrollMemory(route.hash);
  // With stopped nodes, every page shows tasks as running that are not.
  const problems = summary?.problems.filter(({ code }) => page === "overview" || code === "stale");
  if (failure?.status === 401) return <SignIn />;
  return (
    <div class="app">
      <button type="button" class="skip" onClick={() => document.querySelector("main")?.focus()}>
        Skip to the content
      </button>
      <Sidebar page={page} summary={summary} isLive={!failure} />
      <main tabindex={-1} class="stack">
        {failure &&
          (summary ? (
            <Outdated failure={failure} />
          ) : (
            <Notice tone="bad" message={failure.message} remedy={failure.remedy} />
          ))}
        {problems?.map(({ message, remedy }) => (
          <Notice tone="warn" message={message} remedy={remedy} />
        ))}
        {summary && (
          <SummaryContext.Provider value={summary}>
            <IsLiveContext.Provider value={!failure}>
              <View params={route.params} />
            </IsLiveContext.Provider>
          </SummaryContext.Provider>
        )}
      </main>
      <Dialogs />
      <Toasts />
    </div>
  );
}

const NoSuchPage = () => (
  <Card>
    <Empty title="There is no such page">
      <a href={link("overview")}>Go to the overview</a>
    </Empty>
  </Card>
);

function SignIn() {
  function submit(event: SubmitEvent): void {
    event.preventDefault();
    setToken(new FormData(event.currentTarget as HTMLFormElement).get("token") as string);
  }
  return (
    <form class="card sign-in stack" onSubmit={submit}>
      <Brand />
      <label for="token">
        Enter this dashboard's token. It is kept until you close the tab. If you set none, open the link that the server
        printed when it started.
      </label>
      <input id="token" name="token" type="password" autocomplete="current-password" required autofocus />
      {hasToken() && <Notice tone="bad" message="That token is wrong." />}
      <button type="submit" class="primary">
        Open the dashboard
      </button>
    </form>
  );
}

addEventListener("keydown", (event) => {
  if (event.key !== "/" || (event.target as Element).matches("input, textarea")) return;
  event.preventDefault();
  document.getElementById(SEARCH_ID)?.focus();
});

// After a restart, the new link differs only in its fragment, so opening it in the same tab does not reload the page.
addEventListener("hashchange", takeTokenFromLink);
takeTokenFromLink();

render(<App />, document.body.appendChild(document.createElement("div")));
