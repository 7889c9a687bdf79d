/** Selectors of tables for a static site, which has no server to ask. They follow src/headwater/graph/selectors.py. */
import { nameParts } from "../words";
import { type Entry, Failure } from "./types";

const OPERATORS = /^(?:(\d*)\+)?(.*?)(?:\+(\d*))?$/s;

function fits(name: string, pattern: string): boolean {
  const parts = pattern.split("*").map((part) => part.replace(/[^\w]/g, "\\$&"));
  return new RegExp(`^${parts.join(".*")}$`, "is").test(name);
}

function named(tables: Entry[], core: string): Entry[] {
  if (core.startsWith("tag:")) return tables.filter((entry) => entry.tags.includes(core.slice(4)));
  const byName = tables.filter(({ table }) => fits(core.includes(".") ? table : nameParts(table)[1], core));
  const folder = `${core.replace(/\/$/, "")}/*`;
  return byName.length ? byName : tables.filter(({ path }) => path && (fits(path, core) || fits(path, folder)));
}

function spread(names: string[], neighbours: (table: string) => string[], depth?: string): Set<string> {
  const seen = new Set(names);
  let frontier = names;
  for (let left = depth === "" ? Infinity : Number(depth ?? 0); left && frontier.length; left--) {
    frontier = [...new Set(frontier.flatMap(neighbours))].filter((table) => !seen.has(table));
    for (const table of frontier) seen.add(table);
  }
  return seen;
}

/** The tables that any of the selectors matches. Spaces stand between the selectors. */
export function select(index: Entry[], selectors: string): string[] {
  const tables = index.filter((entry) => entry.materialized !== "exposure");
  const parents = new Map(tables.map((entry) => [entry.table, entry.parents]));
  const children = new Map<string, string[]>(tables.map((entry) => [entry.table, []]));
  for (const entry of tables) for (const parent of entry.parents) children.get(parent)?.push(entry.table);
  const matching = (term: string) => {
    const [, up, core = "", down] = OPERATORS.exec(term) ?? [];
    const names = named(tables, core).map((entry) => entry.table);
    const above = spread(names, (table) => parents.get(table) ?? [], up);
    return new Set([...above, ...spread(names, (table) => children.get(table) ?? [], down)]);
  };
  const matchingAll = (selector: string) => {
    const [first = new Set<string>(), ...others] = selector.split(",").map(matching);
    const names = [...first].filter((table) => others.every((other) => other.has(table)));
    if (names.length) return names;
    const hint = "this site selects tables by name, `*`, `tag:` and path; search for a column to follow it";
    throw new Failure([{ message: `\`${selector}\` matches nothing`, hint, severity: "error" }]);
  };
  return [...new Set(selectors.trim().split(/\s+/).flatMap(matchingAll))];
}
