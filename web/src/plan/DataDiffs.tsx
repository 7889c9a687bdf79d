/** How an environment's tables differ from prod's. A comparison reads both tables, so only a few run unasked. */
import { useState } from "preact/hooks";
import { useLoaded } from "../data/loading";
import { get } from "../data/server";
import type { DataDiff } from "../data/types";
import { PROD } from "../parts/Environment";
import { useFirst } from "../parts/first";
import { Name } from "../parts/Name";
import { Rows } from "../parts/Rows";
import { Loaded } from "../parts/States";
import { counted } from "../words";

const UNASKED = 3;
const AT_FIRST = 6;

/** `first` are the tables to list first, and to compare unasked. */
export function DataDiffs({ environment, first }: { environment: string; first: string[] }) {
  const differing = useLoaded(
    () => (environment === PROD ? undefined : get<string[]>("differing", { env: environment })),
    [environment],
  ).value;
  const sorted = differing?.toSorted((a, b) => Number(first.includes(b)) - Number(first.includes(a)));
  const [tables, more] = useFirst(sorted ?? [], AT_FIRST);
  if (!tables.length) return null;
  return (
    <section class="data-diffs" aria-label="Data">
      <h2>Data against {PROD}</h2>
      {tables.map((table, at) => (
        <Compared key={table} {...{ environment, table }} isWanted={at < UNASKED && first.includes(table)} />
      ))}
      {more}
    </section>
  );
}

function Compared({ environment, table, isWanted }: { environment: string; table: string; isWanted: boolean }) {
  const [isAsked, setAsked] = useState(isWanted);
  const diff = useLoaded(() => (isAsked ? get<DataDiff>("diff", { table, env: environment }) : undefined), [isAsked]);
  return (
    <article class="change" aria-label={table}>
      <div class="pills">
        <h3>
          <Name text={table} />
        </h3>
        {!isAsked && (
          <button type="button" onClick={() => setAsked(true)}>
            Compare
          </button>
        )}
      </div>
      <Loaded state={diff} doing="Comparing">
        {(value) => <Differences diff={value} />}
      </Loaded>
    </article>
  );
}

function Differences({ diff: { same, key, columns, counts, samples } }: { diff: DataDiff }) {
  if (same) return <p class="quiet">No differences in {counted(counts.new, "row")}.</p>;
  const kinds = key.length ? (["added", "removed", "changed"] as const) : (["added", "removed"] as const);
  const marks = [
    ...columns.added.map(({ name, type }) => ["added", `+${name} ${type}`]),
    ...columns.removed.map(({ name }) => ["removed", `−${name}`]),
    ...columns.retyped.map((each) => ["changed", `${each.name}: ${each.old} → ${each.new}`]),
    ...Object.entries(counts.changed_by_column).map(([name, rows]) => ["changed", `${name}: ${counted(rows, "row")}`]),
  ];
  return (
    <>
      <p>
        {`${counts.old.toLocaleString("en")} → ${counted(counts.new, "row")}: `}
        {kinds.map((kind) => `${counts[kind].toLocaleString("en")} ${kind}`).join(", ")}{" "}
        <small>{key.length ? `by ${key.join(", ")}` : "as whole rows, since it has no key"}</small>
        {counts.duplicate_keys > 0 && <small>; the key is not unique, so some are compared as whole rows</small>}
      </p>
      {marks.length > 0 && (
        <div class="pills">
          {marks.map(([kind, text]) => (
            <code key={text} class={kind}>
              {text}
            </code>
          ))}
        </div>
      )}
      {Object.entries(samples).map(([kind, sample]) => (
        <Rows key={kind} preview={sample} caption={`Some that were ${kind}`} />
      ))}
    </>
  );
}
