import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { IS_STATIC } from "../data/files";
import { useLoaded, useReturns } from "../data/loading";
import { get } from "../data/server";
import type { Activity, Atlas, Card, Page, Preview, Session } from "../data/types";
import { Code } from "../parts/Code";
import { NAMING_PAUSE_MS } from "../parts/Environment";
import { useFirst } from "../parts/first";
import { Icon, shapeOf } from "../parts/Icon";
import { Name } from "../parts/Name";
import { Rows } from "../parts/Rows";
import { Empty, Loaded, Remarks } from "../parts/States";
import { Tags } from "../parts/Tags";
import { link } from "../route";
import { fullName, isEditable, namesRead } from "../words";
import { Calendar } from "./Calendar";
import { Checks, History, LastFailure, Status } from "./History";

interface Props {
  atlas: Atlas;
  session: Session;
  table: string;
  column: string | null;
  environment: string;
}

export function TablePage({ atlas, session, table, column, environment }: Props) {
  const found = useLoaded(async () => {
    const [card] = await atlas.cards([table]);
    return { card, page: card && (await atlas.page(table)) };
  }, [atlas, table]);
  const hasData = !["exposure", "script", "function", undefined].includes(found.value?.card?.materialized);
  const asked = useLoaded(
    async () =>
      session.token && hasData && environment
        ? { ...(await get<Activity>("activity", { table, env: environment })), environment }
        : undefined,
    [atlas, table, hasData, environment, useReturns()],
    NAMING_PAUSE_MS,
  );
  const activity = asked.value?.environment === environment ? asked : { ...asked, value: undefined };
  return (
    <Loaded state={found}>
      {({ card, page }) =>
        card && page ? (
          <>
            <Heading card={card} page={page} session={session} activity={activity.value} />
            <Remarks remarks={card.problems} />
            {activity.value?.failed && <LastFailure failed={activity.value.failed} />}
            {card.columns.length > 0 && <Columns card={card} chosen={column} activity={activity.value} />}
            {page.checks.length > 0 && <Checks page={page} activity={activity.value} />}
            {card.text && <Sql card={card} page={page} />}
            <Loaded state={activity} doing="Asking the warehouse">
              {({ intervals, runs, exists }) => (
                <>
                  {intervals && <Calendar intervals={intervals} />}
                  {runs.length > 0 && <History runs={runs} />}
                  {exists && <FirstRows key={environment} table={table} environment={environment} />}
                </>
              )}
            </Loaded>
            {hasData && !session.token && !IS_STATIC && (
              <p class="quiet">For runs, freshness and rows, open the link that headwater serve printed.</p>
            )}
          </>
        ) : (
          <Empty title={`There is no ${table}`}>Press / to search.</Empty>
        )
      }
    </Loaded>
  );
}

const NEIGHBOURS_AT_FIRST = 5;

function Neighbours({ tables }: { tables: string[] }) {
  const [shown, more] = useFirst(tables, NEIGHBOURS_AT_FIRST);
  return (
    <dd>
      {shown.map((table) => (
        <a key={table} href={link("catalog", { table })}>
          {fullName(table)}
        </a>
      ))}
      {more}
    </dd>
  );
}

function Heading({ card, page, session, activity }: { card: Card; page: Page; session: Session; activity?: Activity }) {
  const neighbours = Object.entries({ Reads: card.parents, "Read by": card.children }).filter(([, all]) => all.length);
  return (
    <header>
      <div class="title-row">
        <h1>
          <Icon shape={shapeOf(card.materialized)} />{" "}
          <span>
            <Name text={fullName(card.table)} />
          </span>
        </h1>
        <span class="pill">{card.materialized}</span>
        {activity && <Status activity={activity} />}
        <span class="spacer" />
        <a class="button" href={link("lineage", { table: card.table })}>
          Show lineage
        </a>
        {card.text && isEditable(card.path) && !session.read_only && (
          <a class="button" href={link("editor", { table: card.table })}>
            Edit
          </a>
        )}
      </div>
      {card.description && <p class="description">{card.description}</p>}
      <dl class="facts">
        {[...(card.path ? [["File", card.path]] : []), ...page.facts].map(([label, value]) => [
          <dt key="label">{label}</dt>,
          <dd key="value">
            {/^https?:\/\/\S+$/i.test(value ?? "") ? (
              <a href={value} target="_blank" rel="noreferrer">
                {value}
              </a>
            ) : (
              value
            )}
          </dd>,
        ])}
        {neighbours.map(([label, tables]) => [
          <dt key="label">{label}</dt>,
          <Neighbours key="value" tables={tables} />,
        ])}
      </dl>
    </header>
  );
}

function Columns({ card, chosen, activity }: { card: Card; chosen: string | null; activity?: Activity }) {
  const types = new Map(activity?.columns.map((column) => [column.name.toLowerCase(), column.type]));
  const row = useRef<HTMLTableRowElement>(null);
  // Again when the warehouse has answered, since a failure above the table moves it.
  useLayoutEffect(() => void row.current?.scrollIntoView({ block: "center" }), [chosen, activity?.failed?.at]);
  return (
    <section>
      <h2>Columns</h2>
      <table>
        <thead>
          <tr>
            {["Name", "Type", "Kind", "Description", "Origins"].map((title) => (
              <th key={title}>{title}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {card.columns.map((column) => (
            <tr
              key={column.name}
              ref={column.name === chosen ? row : undefined}
              class={column.name === chosen ? "chosen" : undefined}
            >
              <td class="column-name">
                <a href={link("lineage", { table: card.table, column: column.name })}>
                  <Name text={column.name} />
                </a>{" "}
                <Tags column={column} />
              </td>
              <td class="type">{(types.get(column.name.toLowerCase()) ?? column.type)?.toLowerCase()}</td>
              <td class="quiet">{column.kind}</td>
              <td>
                {column.description} {column.inherited && <span class="pill">inherited</span>}
              </td>
              <td class="names">
                {card.inflows
                  .filter((inflow) => inflow.into === column.name && inflow.role === "origins")
                  .flatMap((inflow) =>
                    namesRead(inflow).map((name) => (
                      <a key={name} href={link("catalog", { table: inflow.table, column: inflow.column })}>
                        <Name text={name} />
                      </a>
                    )),
                  )}
              </td>
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}

function Sql({ card, page }: { card: Card; page: Page }) {
  const [isRendered, setRendered] = useState(false);
  return (
    <section>
      <h2>
        Code
        {page.rendered !== null && (
          <span class="tabs">
            {["Source", "Rendered"].map((title, at) => (
              <button
                key={title}
                type="button"
                aria-pressed={isRendered === Boolean(at)}
                onClick={() => setRendered(Boolean(at))}
              >
                {title}
              </button>
            ))}
          </span>
        )}
      </h2>
      <Code text={(isRendered && page.rendered) || card.text} />
    </section>
  );
}

function FirstRows({ table, environment }: { table: string; environment: string }) {
  const [asked, setAsked] = useState(0);
  const preview = useLoaded(() => (asked ? get<Preview>("rows", { table, env: environment }) : undefined), [asked]);
  return (
    <section>
      <h2>
        Rows
        <button type="button" onClick={() => setAsked(asked + 1)}>
          Preview rows
        </button>
      </h2>
      <Loaded state={preview}>{(value) => <Rows preview={value} />}</Loaded>
    </section>
  );
}
