/** The size of a card, which follows from the names on it. */
import type { Card, Column } from "../data/types";
import { nameParts } from "../words";
import { FONTS, widthOf, wrapped } from "./text";
import { keyOf, type Path } from "./walk";

export const ROW = 22;
export const TITLE_LINE = 16;
/** Left of a title is the icon. */
export const TITLE_LEFT = 44;
const HEAD = 46;
const FOOT = 22;
const MOST_ROWS = 14;
const NARROWEST = 168;
const WIDEST = 640;
/** A longer title is broken, unless the columns make the card wide enough for it. */
const TITLE_ROOM = 200;
/** For the longest word that may stand at the top right, so that a card keeps its size when that changes. */
const NOTE_ROOM = 76;

/** `all` columns, `some` (up to a screenful), or only those on the `path`. */
export type Fold = "all" | "some" | "path";

export interface Point {
  x: number;
  y: number;
}

export interface Size {
  width: number;
  height: number;
}

export interface Rect extends Point, Size {}

export interface Box extends Rect {
  card: Card;
  title: string[];
  /** The height of its head. */
  head: number;
  rows: Column[];
  /** Whether it has a foot that shows or hides the rest of its columns. */
  folds: boolean;
}

export interface Chip {
  text: string;
  isMask: boolean;
  width: number;
}

export function chipsOf({ tags, masks }: Column): Chip[] {
  const chip = (text: string, isMask: boolean) => ({ text, isMask, width: widthOf(text, FONTS.chip) + 12 });
  return [...tags.map((tag) => chip(tag, false)), ...masks.map((tag) => chip(`masks ${tag}`, true))];
}

/** What a row needs besides its name: margins, the sign of its kind, and its tags. */
export function besideName(column: Column): number {
  return chipsOf(column).reduce((sum, chip) => sum + chip.width + 4, 42);
}

export function boxOf(card: Card, path: Path, fold: Fold): Box {
  const isLit = (column: Column) => path.lit.has(keyOf({ table: card.table, column: column.name }));
  const spare = { all: Infinity, some: MOST_ROWS, path: 0 }[fold];
  const rows = card.columns.filter((column, at) => at < spare || isLit(column));
  const folds = !card.columns.every(isLit);
  const [schema, name] = nameParts(card.table);
  const aroundTitle = TITLE_LEFT + 12;
  const needed = Math.max(
    NARROWEST,
    widthOf(schema, FONTS.small) + aroundTitle + NOTE_ROOM,
    ...rows.map((column) => widthOf(column.name, FONTS.name) + besideName(column)),
  );
  const title = wrapped(name, FONTS.title, Math.max(Math.min(needed, WIDEST) - aroundTitle, TITLE_ROOM));
  const width = Math.ceil(Math.max(needed, ...title.map((line) => widthOf(line, FONTS.title) + aroundTitle)));
  const head = HEAD + (title.length - 1) * TITLE_LINE;
  const height = head + rows.length * ROW + (folds ? FOOT : 0) + (rows.length ? 6 : 0);
  return { card, title, head, rows, folds, x: 0, y: 0, width: Math.min(width, WIDEST), height };
}

/** Where a column's row is, or the head if the card does not show that column. */
export function placeOf(box: Box, column: string | null): Rect {
  const row = box.rows.findIndex((each) => each.name === column);
  const [y, height] = row < 0 ? [box.y, box.head] : [box.y + box.head + 3 + row * ROW, ROW];
  return { x: box.x, y, width: box.width, height };
}
