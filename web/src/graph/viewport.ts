/** Which part of a scene is in the frame: at first, and after the scene has changed. */
import { type ZoomTransform, zoomIdentity } from "d3-zoom";
import type { End } from "../data/types";
import { type Box, placeOf, type Rect, type Size } from "./boxes";
import type { Scene } from "./layout";
import { keyOf } from "./walk";

export const MARGIN = 28;
export const LARGEST_AT_FIRST = 1.15;
/** At this scale the smallest text has 10 pixels. A graph that needs less opens on its focus instead. */
const READABLE = 0.91;
/** A narrow frame holds too little of a part, so there a scene is shown whole down to this scale. */
const NARROW = { width: 640, scale: 0.75 };
/** What the buttons at the foot take beyond the margin. */
const FOOT = 24;

function scaleFor({ width, height }: Size, frame: Size): number {
  return Math.min((frame.width - 2 * MARGIN) / width, (frame.height - 2 * MARGIN - FOOT) / height, LARGEST_AT_FIRST);
}

export function fitsReadably(scene: Size, frame: Size): boolean {
  return scaleFor(scene, frame) >= (frame.width <= NARROW.width ? NARROW.scale : READABLE);
}

export function wholeView(scene: Size, frame: Size): ZoomTransform {
  const k = Math.max(scaleFor(scene, frame), 0.01);
  return zoomIdentity
    .translate((frame.width - scene.width * k) / 2, (frame.height - FOOT - scene.height * k) / 2)
    .scale(k);
}

/** The whole scene if that can be read, and else as much as fits around the focus. */
export function firstView(scene: Scene, frame: Size, focus?: End): ZoomTransform {
  const box = scene.boxes.get(focus?.table ?? "") ?? [...scene.boxes.values()][0];
  if (!box || fitsReadably(scene, frame)) return wholeView(scene, frame);
  const offset = (room: number, size: number, centre: number) =>
    size * READABLE <= room - 2 * MARGIN
      ? (room - size * READABLE) / 2
      : Math.min(MARGIN, Math.max(room - MARGIN - size * READABLE, room / 2 - centre * READABLE));
  const x = offset(frame.width, scene.width, box.x + box.width / 2);
  const y = offset(frame.height, scene.height, box.y + Math.min(box.height, frame.height - 2 * MARGIN) / 2);
  // The value's own way matters more than what shapes its rows.
  const ends = scene.wires.flatMap(({ link: { from, to, strong } }) => {
    if (!strong || !focus) return [];
    return keyOf(to) === keyOf(focus) ? from : keyOf(from) === keyOf(focus) ? to : [];
  });
  const chosen = placeOf(box, focus?.column ?? null);
  const near = ends.map(({ table, column }) => placeOf(scene.boxes.get(table) ?? box, column));
  const shown = fitting(chosen, byDistance(near, chosen.x, chosen.y), frame, READABLE);
  return revealing(zoomIdentity.translate(x, y).scale(READABLE), shown, frame);
}

/** The view, moved as little as it takes to have this in it. Of something too large, the top left shows. */
export function revealing(view: ZoomTransform, { x, y, width, height }: Rect, frame: Size): ZoomTransform {
  const shift = (start: number, size: number, room: number) =>
    start >= 0 && start + size <= room ? 0 : Math.max(Math.min(0, room - MARGIN - start - size), MARGIN - start);
  const dx = shift(view.applyX(x), width * view.k, frame.width);
  return view.translate(dx / view.k, shift(view.applyY(y), height * view.k, frame.height) / view.k);
}

function around(rects: Rect[]): Rect {
  const [x, y] = [Math.min(...rects.map((each) => each.x)), Math.min(...rects.map((each) => each.y))];
  const right = Math.max(...rects.map((each) => each.x + each.width));
  return { x, y, width: right - x, height: Math.max(...rects.map((each) => each.y + each.height)) - y };
}

/** The bounds of the first, and of each of the others that still fits the frame at this scale. */
function fitting(first: Rect, others: Rect[], frame: Size, scale: number): Rect {
  const grown = (bounds: Rect, rect: Rect) =>
    scaleFor(around([bounds, rect]), frame) >= scale ? around([bounds, rect]) : bounds;
  return others.reduce(grown, first);
}

function byDistance<Item extends Rect>(boxes: Item[], x: number, y: number): Item[] {
  const distance = (box: Rect) =>
    Math.hypot(Math.max(box.x - x, x - box.x - box.width, 0), Math.max(box.y - y, y - box.y - box.height, 0));
  return boxes.toSorted((a, b) => distance(a) - distance(b));
}

/** The view in which the `anchor`, or else the card in the middle, stays where it was. Undefined if no card is left. */
export function keepingPlace(view: ZoomTransform, before: Scene, scene: Scene, frame: Size, anchor?: End) {
  const staying = [...before.boxes.values()].filter((box) => scene.boxes.has(box.card.table));
  const was =
    staying.find((box) => box.card.table === anchor?.table) ??
    byDistance(staying, ...view.invert([frame.width / 2, frame.height / 2]))[0];
  const box = scene.boxes.get(was?.card.table ?? "");
  if (!was || !box) return;
  const [from, to] = [placeOf(was, anchor?.column ?? null), placeOf(box, anchor?.column ?? null)];
  const kept = view.translate(from.x - to.x, from.y - to.y);
  const isAbove = kept.applyY(box.y + box.height) < MARGIN;
  return anchor?.column || (anchor && isAbove) ? revealing(kept, to, frame) : kept;
}

/** The view, moved as little as it takes to show as many of the new cards as fit beside the one that they came from. */
export function showingNew(view: ZoomTransform, from: Box, added: Box[], frame: Size): ZoomTransform {
  const [nearest, ...others] = byDistance(added, from.x + from.width / 2, from.y);
  if (!nearest) return view;
  const smallest = Math.min(view.k, READABLE);
  const shown = fitting(placeOf(nearest, null), [placeOf(from, null), nearest, ...others], frame, smallest);
  const k = Math.min(view.k, Math.max(scaleFor(shown, frame), smallest));
  const [x, y] = view.apply([from.x, from.y]);
  return revealing(zoomIdentity.translate(x - from.x * k, y - from.y * k).scale(k), shown, frame);
}
