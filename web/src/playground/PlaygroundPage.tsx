import { useMemo, useState } from "preact/hooks";
import { useLoaded } from "../data/loading";
import { send } from "../data/server";
import { SETS, type Session, type Statement } from "../data/types";
import { CodeEditor } from "../editor/CodeEditor";
import { OneHop } from "../graph/OneHop";
import { Empty, Remarks, remarksOf } from "../parts/States";
import { cardsOf } from "./cards";

const TYPING_PAUSE_MS = 200;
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

/** What was pasted outlives a visit to another page. */
let pasted = { sql: EXAMPLE, dialect: "ansi", schema: "" };

export function PlaygroundPage({ session }: { session: Session }) {
  const [input, setInput] = useState(pasted);
  const [number, setNumber] = useState<number>();
  const [column, setColumn] = useState<string | null>(null);
  const change = (part: Partial<typeof pasted>) => {
    pasted = { ...pasted, ...part };
    setInput(pasted);
  };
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
      <div class="writing">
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
        <CodeEditor
          label="SQL"
          text={input.sql}
          hint="Paste any SQL"
          onChange={(sql) => change({ sql })}
          remarks={remarks}
        />
        <div class="schema-editor">
          <CodeEditor
            label="Schema"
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
  return (
    <section class="results" aria-label="Sets">
      <table>
        <thead>
          <tr>
            {["column", "kind", ...SETS].map((title) => (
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
              {SETS.map((set) => (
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
