/** Places cards left to right, and leads each edge through the gaps between them. */
import { Graph, layout } from "@dagrejs/dagre";
import type { Card, End } from "../data/types";
import { type Box, boxOf, type Fold, type Point, placeOf, type Size } from "./boxes";
import { familyOf } from "./roles";
import { hopKey, type Link, type Path } from "./walk";

const GAP = 60;
const MOST_EXTRA_GAP = 140;
/** Edges into one head land apart. */
const LANDING: Record<string, number> = { filter: -11, join: -1, group: 9, order: 16 };

export interface Wire {
  key: string;
  link: Link;
  family: string;
  shape: string;
  tip: Point;
}

export interface Scene extends Size {
  boxes: Map<string, Box>;
  wires: Wire[];
}

/** Cards one above the other, all as wide as the widest. */
interface Rank {
  number: number;
  x: number;
  width: number;
}

/** Cards in their ranks, as close together as they go. */
export interface Arrangement extends Size {
  boxes: (Box & { rank: number })[];
  ranks: number;
  /** For an edge that skips ranks, where it passes each. */
  passes(link: Link): (Rank & { y: number })[];
}

function heightOf(box: Box, end: End, family: string): number {
  const { y, height } = placeOf(box, end.column);
  return y + height / 2 + (y === box.y ? (LANDING[family] ?? 0) : 0);
}

function curve(points: Point[]): string {
  const steps = points.map(({ x, y }, at) => {
    const before = points[at - 1];
    const middle = before && (before.x + x) / 2;
    return before ? `C${middle} ${before.y} ${middle} ${y} ${x} ${y}` : `M${x} ${y}`;
  });
  return steps.join("");
}

export function arrange(path: Path, foldOf: (card: Card) => Fold): Arrangement {
  const sized = [...path.cards.values()].map((card) => boxOf(card, path, foldOf(card)));
  // Numbers as ids: the library keeps them as keys of plain objects.
  const ids = new Map(sized.map((box, at) => [box.card.table, String(at)]));
  const id = (table: string) => ids.get(table) ?? "";
  const graph = new Graph().setGraph({ rankdir: "LR", ranksep: GAP, nodesep: 22, edgesep: 14 });
  for (const { card, width, height } of sized) graph.setNode(id(card.table), { width, height });
  for (const { from, to, strong } of path.links) {
    const [source, target] = [id(from.table), id(to.table)];
    if (source !== target && !graph.hasEdge(source, target)) graph.setEdge(source, target, { weight: strong ? 6 : 1 });
  }
  layout(graph);
  const centreOf = (box: Box): Point => graph.node(id(box.card.table));
  const ranks = new Map<number, Rank>();
  for (const box of sized.toSorted((a, b) => centreOf(a).x - centreOf(b).x || b.width - a.width)) {
    const { x } = centreOf(box);
    if (!ranks.has(Math.round(x)))
      ranks.set(Math.round(x), { number: ranks.size, x: x - box.width / 2, width: box.width });
  }
  const boxes = sized.map((box) => {
    const { x, width, number } = ranks.get(Math.round(centreOf(box).x)) as Rank;
    return { ...box, x, width, y: centreOf(box).y - box.height / 2, rank: number };
  });
  const passes = ({ from, to }: Link) => {
    const bends: Point[] = graph.edge(id(from.table), id(to.table)).points.slice(1, -1);
    return bends.flatMap(({ x, y }) => {
      const rank = ranks.get(Math.round(x));
      return rank ? { ...rank, y } : [];
    });
  };
  const { width = 0, height = 0 } = boxes.length ? graph.graph() : {};
  return { boxes: boxes.sort((a, b) => a.x - b.x || a.y - b.y), ranks: ranks.size, passes, width, height };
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

/** Where there is width to spare in the `room`, the gaps take it, and the edges get gentler. */
export function sceneOf(arranged: Arrangement, links: Link[], room: number): Scene {
  const gaps = Math.max(arranged.ranks - 1, 0);
  const extra = Math.min(Math.max((room - arranged.width) / (gaps || 1), 0), MOST_EXTRA_GAP);
  const boxes = new Map(arranged.boxes.map((box) => [box.card.table, { ...box, x: box.x + box.rank * extra }]));
  const lanes = new Map<string, number>();
  const wires = worthDrawing(links).flatMap((link): Wire[] => {
    const [source, target] = [boxes.get(link.from.table), boxes.get(link.to.table)];
    if (!source || !target) return [];
    const family = familyOf(link.inflow.role);
    const start = { x: source.x + source.width, y: heightOf(source, link.from, "") };
    const tip = { x: target.x, y: heightOf(target, link.to, family) };
    const lane = (lanes.get(pairOf(link)) ?? 0) + 1;
    lanes.set(pairOf(link), lane);
    const passes = arranged
      .passes(link)
      .flatMap(({ x, y, width, number }) =>
        [0, width].map((along) => ({ x: x + number * extra + along, y: y + (lane % 3) * 4 - 4 })),
      );
    const key = hopKey(link.from, link.to, link.inflow.role);
    return [{ key, link, family, tip, shape: curve([start, ...passes, { x: tip.x - 5, y: tip.y }]) }];
  });
  return {
    boxes,
    wires: wires.sort((a, b) => Number(a.link.strong) - Number(b.link.strong)),
    width: arranged.width + gaps * extra,
    height: arranged.height,
  };
}
