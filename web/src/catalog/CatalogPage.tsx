import { useLoaded, useReturns } from "../data/loading";
import { get } from "../data/server";
import type { Entry, PageProps } from "../data/types";
import { EnvironmentBox, NAMING_PAUSE_MS, useEnvironment } from "../parts/Environment";
import { Icon, shapeOf } from "../parts/Icon";
import { Name } from "../parts/Name";
import { Empty, Loaded } from "../parts/States";
import { TableList } from "../parts/TableList";
import { link } from "../route";
import { counted, fullName } from "../words";
import { TablePage } from "./TablePage";

const MOST_TILES = 120;

export function CatalogPage({ atlas, session, parameters }: PageProps) {
  const index = useLoaded(() => atlas.index(), [atlas]);
  const table = parameters.get("table");
  const environment = useEnvironment(atlas, parameters);
  const asks = session.token && environment !== "";
  const failed = useLoaded(
    () => (asks ? get<string[]>("failed", { env: environment }) : undefined),
    [atlas, environment, table, useReturns()],
    NAMING_PAUSE_MS,
  ).value;
  return (
    <div class="beside">
      <TableList
        entries={index.value ?? []}
        page="catalog"
        current={table}
        markOf={(entry) => !!failed?.includes(entry.table) && "failed"}
      >
        {session.token && <EnvironmentBox atlas={atlas} page="catalog" parameters={parameters} />}
      </TableList>
      <div class="sheet" key={table}>
        {table === null ? (
          <Loaded state={index}>
            {(entries) => <Tiles name={atlas.overview.name} entries={entries} failed={failed ?? []} />}
          </Loaded>
        ) : (
          <TablePage {...{ atlas, session, table, environment }} column={parameters.get("column")} />
        )}
      </div>
    </div>
  );
}

function Tiles({ name, entries, failed }: { name: string; entries: Entry[]; failed: string[] }) {
  if (!entries.length) return <Empty title="There are no models yet" />;
  const columns = entries.reduce((sum, entry) => sum + entry.columns.length, 0);
  const tables = entries.filter((entry) => entry.materialized !== "exposure").length;
  return (
    <>
      <h1>{name}</h1>
      <p class="quiet">
        {counted(tables, "table")} with {counted(columns, "column")}
        {entries.length > MOST_TILES && `, of which these are the first ${MOST_TILES}`}
      </p>
      {failed.length > 0 && (
        <p class="remark error banner">
          Failed:
          {failed.map((table) => (
            <a key={table} href={link("catalog", { table })}>
              {table}
            </a>
          ))}
        </p>
      )}
      <div class="tiles">
        {entries.slice(0, MOST_TILES).map((entry) => (
          <a key={entry.table} href={link("catalog", { table: entry.table })}>
            <b>
              <Icon shape={shapeOf(entry.materialized)} />{" "}
              <span>
                <Name text={fullName(entry.table)} />
              </span>
            </b>
            <span>{entry.description}</span>
            <small>
              {[entry.materialized, entry.columns.length && counted(entry.columns.length, "column")]
                .filter(Boolean)
                .join(" · ")}
            </small>
          </a>
        ))}
      </div>
    </>
  );
}
