/** Finds what to draw by walking out from a column. It loads only the cards that it shows, however large the project. */
import type { Card, End, FieldPath, Inflow, Outflow, Tagged } from "../data/types";
import { FAMILIES, isFollowed } from "./roles";

export type Side = "up" | "down";
export type LoadCards = (tables: string[]) => Promise<Card[]>;

export interface Link {
  from: End;
  to: End;
  inflow: Inflow;
  side: Side;
  /** Whether the value itself flows here, rather than something that shapes its rows. */
  strong: boolean;
}

export interface Path {
  cards: Map<string, Card>;
  /** By `keyOf`: whether each end on the path is strong. */
  lit: Map<string, boolean>;
  links: Link[];
  /** For each card, its neighbours on the path that are not shown. */
  beyond: Map<string, Record<Side, Set<string>>>;
}

export interface Bounds {
  depth: number;
  /** How many cards. */
  limit: number;
  off: readonly string[];
  /** Cards whose neighbours are wanted even out of bounds. Each mention lets in so many more. */
  more: readonly string[];
  /** The hops to leave out, as they concern other fields. */
  fieldPath?: FieldPath;
}

export const LIMIT = 24;
export const UNBOUNDED: Bounds = { depth: Infinity, limit: Infinity, off: [], more: [] };

const MORE_AT_A_TIME = 20;

export function keyOf({ table, column }: End): string {
  return column === null ? table : `${table}\n${column}`;
}

/** What counts as a hop: lineage's, or just which table reads which. */
interface Hops {
  into(card: Card, column: string | null): Inflow[];
  readers(card: Card, column: string | null): string[];
  from(reader: Card, end: End): Inflow[];
  /** Whether a column's path goes on through what shapes its table's rows. */
  hasRows: boolean;
}

export function hopKey(from: End, to: End, role: string): string {
  return [keyOf(from), keyOf(to), role].join("\0");
}

function columnHops(off: readonly string[], fieldPath?: FieldPath): Hops {
  const without = (hops: FieldPath["up"] = []) => {
    const keys = new Set(hops.map((hop) => hopKey(hop, { table: hop.model, column: hop.model_column }, hop.role)));
    return ({ table, inflows }: Card) =>
      keys.size ? inflows.filter((each) => !keys.has(hopKey(each, { table, column: each.into }, each.role))) : inflows;
  };
  const [hopsUp, hopsDown] = [without(fieldPath?.up), without(fieldPath?.down)];
  const usersOf = ({ table }: Card, { column, role, tables }: Outflow) => {
    const spared = fieldPath?.spared[table]?.filter((each) => each.column === column && each.role === role);
    return spared ? tables.filter((user) => !spared.some((each) => each.tables.includes(user))) : tables;
  };
  // A change of a table's rows is one of all its columns.
  const leaves = (use: { column: string | null; role: string }, column: string | null) =>
    (isFollowed(use.role, off) && (use.column === column || use.role === "depends_on")) ||
    (column === null && isFollowed("rows", off));
  return {
    into: (card, column) => hopsUp(card).filter((each) => each.into === column && isFollowed(each.role, off)),
    readers: (card, column) => card.outflows.flatMap((each) => (leaves(each, column) ? usersOf(card, each) : [])),
    from(reader, end) {
      const all = hopsDown(reader).filter((each) => each.table === end.table && leaves(each, end.column));
      // Where the reader's rows follow, its other hops add nothing.
      if (end.column !== null || !all.some((each) => each.into === null)) return all;
      const whole = all.filter((each) => each.column === null && each.into === null);
      return whole.length ? whole : [{ ...reading(end.table), role: "rows" }];
    },
    hasRows: true,
  };
}

const reading = (table: string): Inflow => ({ table, column: null, into: null, role: "reads" });

const TABLE_HOPS: Hops = {
  into: (card) => card.parents.map(reading),
  readers: (card) => card.children,
  from: (_, end) => [reading(end.table)],
  hasRows: false,
};

class Walk {
  readonly path: Path = { cards: new Map(), lit: new Map(), links: [], beyond: new Map() };
  private readonly linked = new Set<string>();
  private readonly granted = new Map<string, number>();

  constructor(
    private readonly load: LoadCards,
    private readonly bounds: Bounds,
  ) {}

  async admit(tables: Iterable<string>): Promise<void> {
    for (const card of await this.load([...tables])) this.path.cards.set(card.table, card);
  }

  /** Level by level and both ways at once, so that a level costs one request. */
  async spread(starts: End[], hops: Hops, strong: boolean): Promise<void> {
    const seen = new Set<string>();
    let next: (End & { side: Side })[] = [];
    const reach = (end: End, side: Side, isLit = true) => {
      if (isLit && !this.path.lit.has(keyOf(end))) this.path.lit.set(keyOf(end), strong);
      if (seen.has(side + keyOf(end))) return;
      seen.add(side + keyOf(end));
      next.push({ ...end, side });
      if (side === "up" && hops.hasRows) reach({ table: end.table, column: null }, side, false);
    };
    for (const start of starts) for (const side of ["up", "down"] as const) reach(start, side);
    for (let distance = 1; next.length; distance++) {
      const level = next.flatMap((end) => {
        const card = this.path.cards.get(end.table);
        const inflows = card && end.side === "up" ? hops.into(card, end.column) : [];
        const readers = card && end.side === "down" ? hops.readers(card, end.column) : [];
        return { end, inflows, tables: new Set([...inflows.map((each) => each.table), ...readers]) };
      });
      next = [];
      await this.admit(this.chosen(level, distance));
      for (const { end, inflows, tables } of level) {
        for (const table of tables) {
          const card = this.path.cards.get(table);
          if (!card) this.leaveOut(end.table, end.side, table);
          else if (end.side === "up") {
            for (const inflow of inflows.filter((each) => each.table === table)) {
              reach(this.link(inflow, end.table, "up", strong).from, "up");
            }
          } else for (const inflow of hops.from(card, end)) reach(this.link(inflow, table, "down", strong).to, "down");
        }
      }
    }
  }

  /** Each end takes one neighbour in turn, so that one table with many readers does not crowd out the rest. */
  private chosen(level: { end: End; tables: Set<string> }[], distance: number): Set<string> {
    const { cards } = this.path;
    const chosen = new Set<string>();
    const turns = level.flatMap(({ end, tables }) =>
      [...tables].map((table, turn) => ({ by: end.table, table, turn })),
    );
    for (const { by, table } of turns.sort((a, b) => a.turn - b.turn)) {
      if (cards.has(table) || chosen.has(table)) continue;
      const granted = this.granted.get(by) ?? 0;
      const extra = [...this.granted.values()].reduce((sum, count) => sum + count, 0);
      if (distance <= this.bounds.depth && cards.size + chosen.size - extra < this.bounds.limit) chosen.add(table);
      else if (granted < MORE_AT_A_TIME * this.bounds.more.filter((each) => each === by).length) {
        this.granted.set(by, granted + 1);
        chosen.add(table);
      }
    }
    return chosen;
  }

  link(inflow: Inflow, table: string, side: Side, strong: boolean): Link {
    const from = { table: inflow.table, column: inflow.column };
    const link = { from, to: { table, column: inflow.into }, inflow, side, strong };
    const key = hopKey(link.from, link.to, inflow.role);
    if (!this.linked.has(key)) this.path.links.push(link);
    this.linked.add(key);
    return link;
  }

  private leaveOut(table: string, side: Side, neighbour: string): void {
    const sides = this.path.beyond.get(table) ?? { up: new Set(), down: new Set() };
    this.path.beyond.set(table, sides);
    sides[side].add(neighbour);
  }
}

/** All that reaches these columns and all that they reach. The value's own way is the first to be shown. */
export async function columnPath(load: LoadCards, starts: End[], bounds: Bounds): Promise<Path> {
  const walk = new Walk(load, bounds);
  await walk.admit(new Set(starts.map((start) => start.table)));
  const shaping = FAMILIES.filter((family) => family !== "value");
  await walk.spread(starts, columnHops([...bounds.off, ...shaping], bounds.fieldPath), true);
  await walk.spread(starts, columnHops(bounds.off, bounds.fieldPath), false);
  return walk.path;
}

export async function tablePath(load: LoadCards, tables: string[], bounds: Bounds): Promise<Path> {
  const walk = new Walk(load, bounds);
  await walk.admit(tables);
  await walk.spread(
    tables.map((table) => ({ table, column: null })),
    TABLE_HOPS,
    false,
  );
  return { ...walk.path, lit: new Map() };
}

/** Just these ends, and the hops between them. */
export async function pathAmong(load: LoadCards, ends: End[]): Promise<Path> {
  const walk = new Walk(load, UNBOUNDED);
  await walk.admit(new Set(ends.map((end) => end.table)));
  const { cards, lit } = walk.path;
  for (const end of ends) lit.set(keyOf(end), true);
  for (const { table, inflows } of cards.values()) {
    for (const inflow of inflows) {
      const isCarried = inflow.role === "origins" && lit.has(keyOf({ table, column: inflow.into }));
      if (isCarried && lit.has(keyOf(inflow))) walk.link(inflow, table, "down", true);
    }
  }
  return walk.path;
}

/** The hops by which a tag enters these tables: in a value, up to a mask, or by shaping rows. */
export async function tagPath(load: LoadCards, tables: string[], tag: Tagged, off: readonly string[]): Promise<Path> {
  const walk = new Walk(load, UNBOUNDED);
  await walk.admit(tables);
  const { cards, lit } = walk.path;
  for (const end of tag.masked) lit.set(keyOf(end), false);
  for (const end of tag.carried) lit.set(keyOf(end), true);
  const [carrying, shaped] = [tag.carried, tag.shaped].map((all) => new Set(all.map((each) => each.table)));
  for (const { table, inflows } of cards.values()) {
    for (const inflow of inflows.filter((each) => cards.has(each.table) && isFollowed(each.role, off))) {
      const isValue = inflow.role === "origins";
      const arrives = !isValue || lit.has(keyOf({ table, column: inflow.into }));
      if (lit.get(keyOf(inflow)) && arrives) walk.link(inflow, table, "down", isValue);
      else if (inflow.role === "depends_on" && carrying?.has(inflow.table)) walk.link(inflow, table, "down", true);
      else if (shaped?.has(inflow.table) && shaped.has(table)) walk.link(reading(inflow.table), table, "down", false);
    }
  }
  return walk.path;
}

/** For cards that are at hand. */
export function among(cards: Card[]): LoadCards {
  return async (tables) => cards.filter((card) => tables.includes(card.table));
}
