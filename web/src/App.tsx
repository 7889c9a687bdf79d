import { useEffect } from "preact/hooks";
import { CatalogPage } from "./catalog/CatalogPage";
import { filesAtlas, IS_STATIC } from "./data/files";
import { useLast, useLoaded } from "./data/loading";
import { usePulse } from "./data/pulse";
import { get, serverAtlas } from "./data/server";
import type { ApplyStatus, PageProps, Session } from "./data/types";
import { EditorPage } from "./editor/EditorPage";
import { LineagePage } from "./lineage/LineagePage";
import { Empty, Loaded, Remarks } from "./parts/States";
import { ThemeSwitch } from "./parts/Theme";
import { TokenForm } from "./parts/TokenForm";
import { outcomeOf } from "./plan/applying";
import { PlanPage } from "./plan/PlanPage";
import { PlaygroundPage } from "./playground/PlaygroundPage";
import { link, type Page, type Route, useRoute } from "./route";
import { Search } from "./search/Search";
import { counted } from "./words";

const STATIC_SESSION: Session = { project: true, token: false, read_only: true, dialects: [] };

export function App() {
  const session = useLoaded(async () => (IS_STATIC ? STATIC_SESSION : get<Session>("session")), []);
  return <Loaded state={session}>{(value) => <Frame session={value} />}</Loaded>;
}

function pagesOf(session: Session): Page[] {
  if (IS_STATIC) return ["lineage", "catalog"];
  if (!session.project) return ["playground"];
  return ["lineage", "catalog", ...(session.read_only ? [] : ["editor" as const]), "plan", "playground"];
}

function Frame({ session: first }: { session: Session }) {
  const route = useRoute();
  const { changes, isLost, token, applies, saw } = usePulse(first.project && !IS_STATIC);
  // Once the page has had a token it stays as it is without one, and asks for the new link.
  const session = { ...first, token: useLast(first.token || token || undefined) ?? false };
  const pages = pagesOf(session);
  const page = pages.find((each) => each === route.page) ?? pages[0];
  const loading = useLoaded(async () => {
    if (!session.project) return;
    const loaded = await (IS_STATIC ? filesAtlas() : serverAtlas());
    saw(loaded.overview.revision);
    return loaded;
  }, [changes]);
  // While headwater.yml is broken the pages stay, or an unsaved edit would go with them.
  const atlas = useLast(loading.value);
  const [apply] = applies;
  const problems = atlas?.overview.problems ?? [];
  useEffect(() => {
    document.title = [route.parameters.get("table"), atlas?.overview.name, "Headwater"].filter(Boolean).join(" · ");
  }, [route, atlas]);
  return (
    <>
      <header class="top">
        <a class="brand" href="#/">
          <img src="assets/icon.svg" alt="" /> Headwater
        </a>
        {atlas && <span class="project-name">{atlas.overview.name}</span>}
        <nav aria-label="Pages">
          {pages.map((each) => (
            <a key={each} href={link(each, carried(route, each))} aria-current={each === page ? "page" : undefined}>
              {each[0]?.toUpperCase() + each.slice(1)}
            </a>
          ))}
        </nav>
        {apply && apply.id !== route.parameters.get("apply") && (
          <a class={`pill ${apply.state}`} href={link("plan", { env: apply.environment, apply: apply.id })}>
            {outcomeOf(apply)}
          </a>
        )}
        {isLost && <span class="pill error">The server does not answer</span>}
        {session.read_only && !IS_STATIC && <span class="pill">read-only</span>}
        {problems.length > 0 && (
          <details class="problems">
            <summary class={`pill ${problems.some((each) => each.severity === "error") ? "error" : "warning"}`}>
              {counted(problems.length, "problem")}
            </summary>
            <Remarks remarks={problems} />
          </details>
        )}
        {atlas && <Search atlas={atlas} page={page === "catalog" ? "catalog" : "lineage"} />}
        <ThemeSwitch />
      </header>
      {atlas && loading.failure !== undefined && <Loaded state={loading}>{() => null}</Loaded>}
      {session.token && token === false && <TokenForm />}
      <main>
        {page === "playground" ? (
          <PlaygroundPage session={session} />
        ) : (
          <Loaded state={atlas ? { value: atlas, busy: false } : loading} doing="Compiling the project">
            {(value) => <ProjectPage {...{ page, session, applies }} atlas={value} parameters={route.parameters} />}
          </Loaded>
        )}
      </main>
    </>
  );
}

/** The table in view comes along to the next page. */
function carried(route: Route, to: Page) {
  const staysOnTable = route.page !== to && ["lineage", "catalog", "editor"].includes(to);
  return { table: staysOnTable ? route.parameters.get("table") : null };
}

function ProjectPage({ page, applies, ...given }: PageProps & { page?: Page; applies: ApplyStatus[] }) {
  if (page === "lineage") return <LineagePage {...given} />;
  if (page === "catalog") return <CatalogPage {...given} />;
  if (!given.session.token) {
    return <Empty title="This page needs the token">Open the link that headwater serve printed when it started.</Empty>;
  }
  return page === "editor" ? <EditorPage {...given} /> : <PlanPage {...given} applies={applies} />;
}
