/** Places cards left to right, and leads each edge through the gaps between them. */
import { Graph, layout } from "@dagrejs/dagre";
import type { Card, Column, End } from "../data/types";
import { familyOf } from "./roles";
import { keyOf, type Link, type Path } from "./walk";

export const WIDTH = 184;
export const HEAD = 46;
export const ROW = 22;
export const LARGEST_AT_FIRST = 1.15;
const FOOT = 22;
const GAP = 66;
const MOST_STRETCH = 1.6;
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

export interface Size {
  width: number;
  height: number;
}

export interface Scene extends Size {
  boxes: Box[];
  wires: Wire[];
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

/** Cards in their ranks, as close together as they go. */
export interface Arrangement extends Size {
  boxes: Map<string, Box>;
  /** For an edge that skips ranks, where it passes each. */
  passes(link: Link): Point[];
}

export function arrange(path: Path, foldOf: (card: Card) => Fold): Arrangement {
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
  layout(graph);
  for (const [table, box] of boxes) {
    const { x, y } = graph.node(id(table));
    Object.assign(box, { x: x - WIDTH / 2, y: y - box.height / 2 });
  }
  const ranks = new Set([...boxes.values()].map((box) => Math.round(box.x)));
  const passes = ({ from, to }: Link) => {
    const bends: Point[] = graph.edge(id(from.table), id(to.table)).points.slice(1, -1);
    return bends.map(({ x, y }) => ({ x: x - WIDTH / 2, y })).filter(({ x }) => ranks.has(Math.round(x)));
  };
  const { width = 0, height = 0 } = boxes.size ? graph.graph() : {};
  return { boxes, passes, width, height };
}

/** An edge between whole tables is left out where one between their columns says more. */
function worthDrawing(links: Link[]): Link[] {
  const isWhole = (link: Link) => link.inflow.role === "rows" || link.inflow.role === "reads";
  const explained = new Set(links.filter((link) => !isWhole(link)).map(pairOf));
  return links.filter((link) => link.from.table !== link.to.table && !(isWhole(link) && explained.has(pairOf(link))));
}

function pairOf({ from, to }: Link): string {
  return `${from.table}\0${to.table}`;
}

/** Where the frame has width to spare, the gaps take it, and the edges get gentler. */
export function sceneOf(arranged: Arrangement, links: Link[], frame: Size): Scene {
  const room = frame.width / Math.min(frame.height / arranged.height, LARGEST_AT_FIRST);
  const span = Math.max(arranged.width - WIDTH, 1);
  const stretch = Math.min(Math.max((room - WIDTH) / span, 1), MOST_STRETCH);
  const boxes = new Map([...arranged.boxes].map(([table, box]) => [table, { ...box, x: box.x * stretch }]));
  const lanes = new Map<string, number>();
  const wires = worthDrawing(links).flatMap((link): Wire[] => {
    const [source, target] = [boxes.get(link.from.table), boxes.get(link.to.table)];
    if (!source || !target) return [];
    const family = familyOf(link.inflow.role);
    const start = { x: source.x + WIDTH, y: heightOf(source, link.from, "") };
    const tip = { x: target.x, y: heightOf(target, link.to, family) };
    const lane = (lanes.get(pairOf(link)) ?? 0) + 1;
    lanes.set(pairOf(link), lane);
    const passes = arranged
      .passes(link)
      .flatMap(({ x, y }) => [0, WIDTH].map((along) => ({ x: x * stretch + along, y: y + (lane % 3) * 4 - 4 })));
    const key = [keyOf(link.from), keyOf(link.to), link.inflow.role].join("\0");
    return [{ key, link, family, tip, shape: curve([start, ...passes, { x: tip.x - 5, y: tip.y }]) }];
  });
  return {
    boxes: [...boxes.values()].sort((a, b) => a.x - b.x || a.y - b.y),
    wires: wires.sort((a, b) => Number(a.link.strong) - Number(b.link.strong)),
    width: span * stretch + WIDTH,
    height: arranged.height,
  };
}
