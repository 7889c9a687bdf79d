import { useMemo, useState } from "preact/hooks";
import { useLoaded } from "../data/loading";
import { send } from "../data/server";
import { SETS, type Session, type Statement } from "../data/types";
import { CodeEditor } from "../editor/CodeEditor";
import { OneHop } from "../graph/OneHop";
import { Empty, Remarks, remarksOf } from "../parts/States";
import { useRemembered } from "../remembered";
import { cardsOf, ROW_SETS } from "./cards";

const TYPING_PAUSE_MS = 200;
const LISTS = [...SETS, "fields"] as const;
const EXAMPLE = `with spent as (
    select customer_id, sum(amount - refund) as total
    from payments
    where status = 'settled'
    group by customer_id
)
select
    c.email,
    upper(c.country) as country,
    s.total,
    rank() over (order by s.total desc) as place
from customers as c
join spent as s on s.customer_id = c.id
`;

export function PlaygroundPage({ session }: { session: Session }) {
  const pasted = useRemembered("playground", { sql: EXAMPLE, dialect: "ansi", schema: "" });
  const input = pasted.value;
  const [number, setNumber] = useState<number>();
  const [column, setColumn] = useState<string | null>(null);
  const change = (part: Partial<typeof input>) => pasted.set({ ...pasted.value, ...part });
  const traced = useLoaded(() => send<{ statements: Statement[] }>("trace", input), [input], TYPING_PAUSE_MS);
  const statements = traced.value?.statements;
  const drawable = statements?.filter((each) => each.columns.length) ?? [];
  const statement = drawable[number ?? -1] ?? drawable.at(-1);
  const graph = useMemo(() => statement && cardsOf(statement), [statement]);
  const remarks = useMemo(
    () =>
      statements
        ?.flatMap(({ error, warnings }) => [...(error ? [error] : []), ...warnings])
        .map((each) => ({ ...each, ...each.position })),
    [statements],
  );
  return (
    <div class="workbench">
      <div class="toolbar">
        <label>
          Dialect
          <select
            aria-label="Dialect"
            value={input.dialect}
            onChange={(event) => change({ dialect: event.currentTarget.value })}
          >
            {session.dialects.map((dialect) => (
              <option key={dialect}>{dialect}</option>
            ))}
          </select>
        </label>
        {drawable.length > 1 && (
          <select aria-label="Statement" onChange={(event) => setNumber(event.currentTarget.selectedIndex)}>
            {drawable.map((each, at) => (
              <option key={at} selected={each === statement}>{`Line ${each.line}: ${each.target ?? "query"}`}</option>
            ))}
          </select>
        )}
      </div>
      <div class="writing">
        <CodeEditor
          label="SQL"
          name="playground"
          text={input.sql}
          hint="Paste any SQL"
          onChange={(sql) => change({ sql })}
          remarks={remarks}
        />
        <div class="schema-editor">
          <CodeEditor
            label="Schema"
            name="playground schema"
            text={input.schema}
            hint="Optional schema, as CREATE TABLE or  orders: {id: int}"
            onChange={(schema) => change({ schema })}
          />
        </div>
        <Remarks remarks={traced.failure === undefined ? (remarks ?? []) : remarksOf(traced.failure)} />
      </div>
      {graph ? (
        <OneHop {...graph} column={column} onColumn={setColumn} />
      ) : (
        <Empty title={traced.busy ? "Tracing…" : "Nothing to draw"}>
          Paste a query or a statement that writes a table.
        </Empty>
      )}
      {statement && <Sets statement={statement} chosen={column} onColumn={setColumn} />}
    </div>
  );
}

function Sets({
  statement,
  chosen,
  onColumn,
}: {
  statement: Statement;
  chosen: string | null;
  onColumn(name: string): void;
}) {
  const { columns } = statement;
  const used = LISTS.filter((set) => columns.some((column) => column[set].length));
  // What shapes the rows is mostly the same for all columns, and is then said once.
  const isShared = (set: (typeof LISTS)[number]) =>
    ROW_SETS.includes(set) && columns.every((column) => String(column[set]) === String(columns[0]?.[set]));
  const [shared, own] = [used.filter(isShared), used.filter((set) => !isShared(set))];
  return (
    <section class="results sets" aria-label="Sets">
      {shared.length > 0 && (
        <dl class="facts" aria-label="Every column">
          {shared.map((set) => [
            <dt key="set">{set}</dt>,
            <dd key="names" class="type">
              {columns[0]?.[set].join(", ")}
            </dd>,
          ])}
        </dl>
      )}
      <table>
        <thead>
          <tr>
            {["column", "kind", ...own].map((title) => (
              <th key={title}>{title}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {statement.columns.map((column, at) => (
            <tr key={at} class={column.name === chosen ? "chosen" : undefined}>
              <td>
                <button type="button" class="link" onClick={() => onColumn(column.name)}>
                  {column.name}
                </button>
              </td>
              <td class="quiet">{column.kind}</td>
              {own.map((set) => (
                <td key={set} class="names">
                  {column[set].map((base) => (
                    <span key={base}>{base}</span>
                  ))}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}
