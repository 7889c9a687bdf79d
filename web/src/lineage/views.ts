/** What the address asks to see: a column's path, a table's, a tag's, the tables of a selector, or the project. */
import type { Atlas, End, FieldPath, Tagged } from "../data/types";
import { type Bounds, columnPath, type Path, tablePath, tagPath, UNBOUNDED } from "../graph/walk";
import { counted, fullName } from "../words";

/** A longer path is not counted to its end. */
const MOST_COUNTED = 600;

export interface View {
  title: string;
  focus?: End;
  fieldPath?: FieldPath;
  tag?: Tagged & { name: string };
  path: Path;
  /** Whether there is more than the cards that are shown. */
  isCut: boolean;
  /** How many tables there are in all, if that is known without a walk. */
  total?: number;
  /** The table whose path stands in for a project that is too large to draw. */
  start?: string;
}

function pathOf(atlas: Atlas, focus: End, bounds: Bounds): Promise<Path> {
  return focus.column === null
    ? tablePath(atlas.cards, [focus.table], bounds)
    : columnPath(atlas.cards, [focus], bounds);
}

function goesOn({ beyond, cards }: Path): boolean {
  return [...beyond.values()].some(({ up, down }) => [...up, ...down].some((table) => !cards.has(table)));
}

export async function viewOf(atlas: Atlas, parameters: URLSearchParams, bounds: Bounds): Promise<View> {
  const [table, name, selectors] = [parameters.get("table"), parameters.get("tag"), parameters.get("select")];
  if (name !== null) {
    const tag = { ...(await atlas.tagged(name)), name: name.toLowerCase() };
    const tables = [...new Set([...tag.carried, ...tag.masked, ...tag.shaped].map((each) => each.table))];
    const path = await tagPath(atlas.cards, tables.slice(0, bounds.limit), tag, bounds.off);
    return { title: `Where ${tag.name} goes`, tag, path, isCut: tables.length > bounds.limit, total: tables.length };
  }
  if (table !== null) {
    const focus = { table, column: parameters.get("column") };
    const fieldPath =
      focus.column && atlas.overview.reads_fields ? await atlas.fieldPath(table, focus.column) : undefined;
    const path = await pathOf(atlas, focus, { ...bounds, fieldPath });
    return { title: `Lineage of ${fullName(table, focus.column)}`, focus, fieldPath, path, isCut: goesOn(path) };
  }
  if (selectors) {
    const tables = await atlas.selected(selectors);
    const path = await tablePath(atlas.cards, tables.slice(0, bounds.limit), { ...bounds, depth: 0 });
    return { title: `Lineage of ${selectors}`, path, isCut: tables.length > bounds.limit, total: tables.length };
  }
  const { start, tables: total } = atlas.overview;
  const path = await tablePath(atlas.cards, start, bounds);
  const title = `Lineage of ${start.length < total ? start[0] : atlas.overview.name}`;
  return { title, path, isCut: goesOn(path), total, start: start.length < total ? start[0] : undefined };
}

/** The focus's path without the bounds of what is drawn. */
export function wholePath(atlas: Atlas, focus: End, followed: Pick<Bounds, "off" | "fieldPath">): Promise<Path> {
  return pathOf(atlas, focus, { ...UNBOUNDED, limit: MOST_COUNTED, ...followed });
}

function tablesIn(path: Path): number {
  return [...path.cards.values()].filter((card) => card.materialized !== "exposure").length;
}

/** How much of the whole is drawn. */
export function extentOf({ path, total, isCut, focus, start }: View, whole?: Path): string {
  const shown = tablesIn(path);
  if (start) return `One path: ${shown} of ${counted(total ?? 0, "table")}. Search or select for others.`;
  if (!focus) return shown < (total ?? 0) ? `${shown} of ${counted(total ?? 0, "table")}` : counted(shown, "table");
  if (!isCut) return `The whole path: ${counted(shown, "table")}`;
  if (!whole) return `${counted(shown, "table")} of a longer path`;
  return `${shown} of ${goesOn(whole) ? "over" : "the"} ${counted(tablesIn(whole), "table")} on this path`;
}
