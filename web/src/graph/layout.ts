/** Places cards left to right, and leads each edge through the gaps between them. */
import { layout as arrange, Graph } from "@dagrejs/dagre";
import type { Card, Column, End } from "../data/types";
import { familyOf } from "./roles";
import { keyOf, type Link, type Path } from "./walk";

export const WIDTH = 184;
export const HEAD = 46;
export const ROW = 22;
const FOOT = 22;
const GAP = 66;
const MOST_ROWS = 14;
/** Edges into one head land apart. */
const LANDING: Record<string, number> = { filter: -11, join: -1, group: 9, order: 16 };

export interface Box {
  card: Card;
  rows: Column[];
  /** Whether it has a foot that shows or hides the rest of its columns. */
  folds: boolean;
  x: number;
  y: number;
  height: number;
}

export interface Wire {
  key: string;
  link: Link;
  family: string;
  shape: string;
  tip: Point;
}

export interface Scene {
  boxes: Box[];
  wires: Wire[];
  width: number;
  height: number;
}

/** `all` columns, `some` (up to a screenful), or only those on the `path`. */
export type Fold = "all" | "some" | "path";

interface Point {
  x: number;
  y: number;
}

function boxOf(card: Card, path: Path, fold: Fold): Box {
  const isLit = (column: Column) => path.lit.has(keyOf({ table: card.table, column: column.name }));
  const spare = { all: Infinity, some: MOST_ROWS, path: 0 }[fold];
  const rows = card.columns.filter((column, at) => at < spare || isLit(column));
  const folds = !card.columns.every(isLit);
  return {
    card,
    rows,
    folds,
    x: 0,
    y: 0,
    height: HEAD + rows.length * ROW + (folds ? FOOT : 0) + (rows.length ? 6 : 0),
  };
}

function heightOf(box: Box, end: End, family: string): number {
  const row = box.rows.findIndex((column) => column.name === end.column);
  return box.y + (row < 0 ? HEAD / 2 + (LANDING[family] ?? 0) : HEAD + 3 + row * ROW + ROW / 2);
}

function curve(points: Point[]): string {
  const steps = points.map(({ x, y }, at) => {
    const before = points[at - 1];
    const middle = before && (before.x + x) / 2;
    return before ? `C${middle} ${before.y} ${middle} ${y} ${x} ${y}` : `M${x} ${y}`;
  });
  return steps.join("");
}

export function layout(path: Path, foldOf: (card: Card) => Fold): Scene {
  const boxes = new Map([...path.cards].map(([table, card]) => [table, boxOf(card, path, foldOf(card))]));
  // Numbers as ids: the library keeps them as keys of plain objects.
  const ids = new Map([...boxes.keys()].map((table, at) => [table, String(at)]));
  const id = (table: string) => ids.get(table) ?? "";
  const graph = new Graph().setGraph({ rankdir: "LR", ranksep: GAP, nodesep: 22, edgesep: 14 });
  for (const [table, box] of boxes) graph.setNode(id(table), { width: WIDTH, height: box.height });
  for (const { from, to, strong } of path.links) {
    const [source, target] = [id(from.table), id(to.table)];
    if (source !== target && !graph.hasEdge(source, target)) graph.setEdge(source, target, { weight: strong ? 6 : 1 });
  }
  arrange(graph);
  for (const [table, box] of boxes) {
    const { x, y } = graph.node(id(table));
    Object.assign(box, { x: x - WIDTH / 2, y: y - box.height / 2 });
  }

  const ranks = new Set([...boxes.values()].map((box) => Math.round(box.x + WIDTH / 2)));
  const pairOf = (link: Link) => `${id(link.from.table)} ${id(link.to.table)}`;
  const explained = new Set(path.links.filter((link) => link.inflow.role !== "rows").map(pairOf));
  const drawn = path.links.filter((link) => link.inflow.role !== "rows" || !explained.has(pairOf(link)));
  const lanes = new Map<string, number>();
  const wires = drawn.flatMap((link): Wire[] => {
    const [source, target] = [boxes.get(link.from.table), boxes.get(link.to.table)];
    if (!source || !target || source === target) return [];
    const family = familyOf(link.inflow.role);
    const start = { x: source.x + WIDTH, y: heightOf(source, link.from, "") };
    const tip = { x: target.x, y: heightOf(target, link.to, family) };
    const lane = lanes.get(pairOf(link)) ?? 0;
    lanes.set(pairOf(link), lane + 1);
    const aside = ((lane + 1) % 3) * 4 - 4;
    const bends: Point[] = graph.edge(id(link.from.table), id(link.to.table)).points;
    const passes = bends
      .filter(({ x }) => ranks.has(Math.round(x)) && x > start.x && x < tip.x)
      .flatMap(({ x, y }) => [-1, 1].map((side) => ({ x: x + (side * WIDTH) / 2, y: y + aside })));
    const key = [keyOf(link.from), keyOf(link.to), link.inflow.role].join("\0");
    return [{ key, link, family, tip, shape: curve([start, ...passes, { x: tip.x - 5, y: tip.y }]) }];
  });
  wires.sort((a, b) => Number(a.link.strong) - Number(b.link.strong));
  const { width = 0, height = 0 } = boxes.size ? graph.graph() : {};
  return { boxes: [...boxes.values()].sort((a, b) => a.x - b.x || a.y - b.y), wires, width, height };
}
