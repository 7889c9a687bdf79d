/** A traced statement as cards, so that it is drawn like a model. */
import { type Card, type Column, type End, type Inflow, SETS, type Statement } from "../data/types";

export const ROW_SETS: readonly string[] = ["filters", "joins", "group_by", "sort"];

function columnOf(name: string, kind = "direct"): Column {
  return { name, kind, type: null, description: null, inherited: false, tags: [], masks: [] };
}

function cardOf(table: string, materialized: string, columns: Column[], inflows: Inflow[] = []): Card {
  const nothing = { description: null, path: null, text: "", parents: [], children: [], outflows: [], problems: [] };
  return { table, materialized, columns, inflows, ...nothing };
}

/** Both a table's name and a column's may hold dots. */
function endOf(dotted: string, tables: string[]): End {
  const owners = tables.filter((table) => dotted.startsWith(`${table}.`)).sort((a, b) => b.length - a.length);
  const table = owners[0] ?? dotted.slice(0, dotted.lastIndexOf("."));
  return { table, column: dotted.slice(table.length + 1) };
}

export function cardsOf({ target, tables, columns }: Statement): { card: Card; parents: Card[] } {
  const inflows = SETS.filter((role) => role !== "aggregates").flatMap((role) => {
    const sets = columns.map((column) => new Set(column[role]));
    const shared = new Set(
      ROW_SETS.includes(role) ? columns[0]?.[role].filter((base) => sets.every((set) => set.has(base))) : [],
    );
    const own = columns.flatMap(({ name, [role]: bases }) =>
      bases.filter((base) => !shared.has(base)).map((base) => ({ base, into: name })),
    );
    const uses = [...own, ...[...shared].map((base) => ({ base, into: null }))];
    return uses.map(({ base, into }) => ({ ...endOf(base, tables), into, role }));
  });
  const read = new Map<string, Set<string>>();
  for (const { table, column } of inflows) read.set(table, (read.get(table) ?? new Set<string>()).add(column ?? "*"));
  const unused = tables
    .filter((table) => !read.has(table))
    .map((table) => ({ table, column: null, into: null, role: "rows" }));
  const sources = [...new Set([...read.keys(), ...tables])];
  let name = target ?? "result";
  // A statement may read the table that it writes.
  while (sources.includes(name)) name += "′";
  return {
    card: cardOf(
      name,
      target ? "table" : "query",
      columns.map((column) => columnOf(column.name, column.kind)),
      [...inflows, ...unused],
    ),
    parents: sources.map((table) =>
      cardOf(
        table,
        "source",
        [...(read.get(table) ?? [])].sort().map((each) => columnOf(each)),
      ),
    ),
  };
}
