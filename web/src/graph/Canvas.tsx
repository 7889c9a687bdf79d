/** The graph as one SVG that pans and zooms. */
import { select } from "d3-selection";
import { zoom, zoomIdentity, zoomTransform } from "d3-zoom";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Card, End } from "../data/types";
import { IconButton } from "../parts/Icon";
import { type CardActions, CardView } from "./CardView";
import { arrange, type Box, type Fold, LARGEST_AT_FIRST, sceneOf, WIDTH } from "./layout";
import { savePicture } from "./picture";
import { keyOf, type Path } from "./walk";

const MARGIN = 28;
/** Below this nobody can read, so a larger graph opens on its focus instead. */
const SMALLEST_AT_FIRST = 0.5;
const READABLE = 0.75;
const PAN_KEYS: Record<string, [number, number]> = {
  ArrowLeft: [1, 0],
  ArrowRight: [-1, 0],
  ArrowUp: [0, 1],
  ArrowDown: [0, -1],
};

interface Props extends Partial<CardActions> {
  path: Path;
  focus?: End;
  foldOf(card: Card): Fold;
  /** The view is fitted anew when this changes. */
  subject: unknown;
  badges?: Map<string, string>;
}

export function Canvas({ path, focus, foldOf, subject, badges, pick, fold, more }: Props) {
  const svg = useRef<SVGSVGElement>(null);
  const world = useRef<SVGGElement>(null);
  const [hovered, setHovered] = useState<string>();
  const [ownFolds, setOwnFolds] = useState(new Map<string, Fold>());
  const folds = new Map([...path.cards].map(([table, card]) => [table, ownFolds.get(table) ?? foldOf(card)]));
  const arranged = useMemo(
    () => arrange(path, (card) => folds.get(card.table) ?? "path"),
    [path, [...folds.values()].join()],
  );
  const [frame, setFrame] = useState({ width: 1, height: 1 });
  const scene = useMemo(() => sceneOf(arranged, path.links, frame), [arranged, frame]);
  const [zooming] = useState(() =>
    zoom<SVGSVGElement, unknown>()
      .scaleExtent([0.05, 2.5])
      .clickDistance(4)
      .on("zoom", (event) => world.current?.setAttribute("transform", event.transform)),
  );
  const surface = () => select(svg.current as SVGSVGElement);

  const measure = () => {
    const { width, height } = svg.current?.getBoundingClientRect() ?? new DOMRect();
    setFrame({ width: width - 2 * MARGIN, height: Math.max(height - 2 * MARGIN, 1) });
  };
  const fit = (smallest: number) => {
    const { width, height } = surface().node()?.getBoundingClientRect() ?? new DOMRect();
    const whole = Math.min((width - 2 * MARGIN) / scene.width, (height - 2 * MARGIN) / scene.height, LARGEST_AT_FIRST);
    const scale = whole < smallest ? READABLE : whole;
    const box = scene.boxes.find((each) => each.card.table === focus?.table) ?? scene.boxes[0];
    const offset = (room: number, size: number, centre: number) =>
      size * scale <= room - MARGIN
        ? (room - size * scale) / 2
        : Math.min(MARGIN, Math.max(room - MARGIN - size * scale, room / 2 - centre * scale));
    const x = offset(width, scene.width, (box?.x ?? 0) + WIDTH / 2);
    const y = offset(height, scene.height, (box?.y ?? 0) + (box?.height ?? 0) / 2);
    zooming.transform(surface(), zoomIdentity.translate(x, y).scale(scale));
  };
  useLayoutEffect(() => void surface().call(zooming).on("dblclick.zoom", null), [zooming]);
  useLayoutEffect(measure, [subject]);
  useLayoutEffect(() => {
    const observer = new ResizeObserver(measure);
    observer.observe(svg.current?.parentElement as Element);
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => fit(SMALLEST_AT_FIRST), [subject, frame.width, frame.height]);

  const onKeyDown = (event: KeyboardEvent) => {
    const pan = PAN_KEYS[event.key];
    const factor = { "+": 1.25, "=": 1.25, "-": 0.8 }[event.key];
    const step = 80 / zoomTransform(svg.current as SVGSVGElement).k;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (pan) zooming.translateBy(surface(), pan[0] * step, pan[1] * step);
    else if (factor) zooming.scaleBy(surface(), factor);
    else if (event.key === "0") fit(0);
    else return;
    event.preventDefault();
  };
  const bringIntoView = (event: FocusEvent) => {
    const target = event.target as Element;
    const [view, at] = [svg.current?.getBoundingClientRect(), target.getBoundingClientRect()];
    if (!view || !svg.current?.contains(target) || !target.matches(":focus-visible")) return;
    if (at.left >= view.left && at.right <= view.right && at.top >= view.top && at.bottom <= view.bottom) return;
    const { k } = zoomTransform(svg.current);
    zooming.translateBy(surface(), (view.x + view.width / 2 - at.x) / k, (view.y + view.height / 2 - at.y) / k);
  };
  const foldHere = ({ card, rows }: Box) =>
    setOwnFolds(new Map(ownFolds).set(card.table, rows.length < card.columns.length ? "all" : "path"));

  // Pointing at a column redraws the edges, and leaves the cards alone.
  const cards = useMemo(() => {
    const actions = { pick, more, fold: fold ?? foldHere };
    return scene.boxes.map((box) => (
      <CardView key={box.card.table} {...{ box, path, focus, actions }} badge={badges?.get(box.card.table)} />
    ));
  }, [scene, focus, badges, pick, more, fold]);
  const save = (format: "svg" | "png") => world.current && savePicture(world.current, scene, format);
  return (
    <div class="canvas" role="application" aria-label="Lineage graph" onKeyDown={onKeyDown} onFocusIn={bringIntoView}>
      <svg
        ref={svg}
        tabindex={0}
        aria-label="Arrow keys pan, + and - zoom, 0 fits"
        onPointerOver={(event) => setHovered((event.target as Element).closest<SVGElement>("[data-end]")?.dataset.end)}
      >
        <g ref={world}>
          {scene.wires.map(({ key, link, family, shape, tip }) => {
            const isHot = hovered === keyOf(link.from) || hovered === keyOf(link.to);
            return (
              <g key={key} class={`wire ${family} ${link.strong ? "strong" : ""} ${isHot ? "hot" : ""}`}>
                {link.strong && <path class="glow" d={shape} />}
                <path class="line" d={shape} />
                <path class="tip" d={`M${tip.x} ${tip.y}l-7 -3.6v7.2z`} />
              </g>
            );
          })}
          {cards}
        </g>
      </svg>
      <div class="controls">
        <IconButton shape="minus" label="Zoom out" onClick={() => zooming.scaleBy(surface(), 0.8)} />
        <IconButton shape="plus" label="Zoom in" onClick={() => zooming.scaleBy(surface(), 1.25)} />
        <IconButton shape="fit" label="Fit the whole graph" onClick={() => fit(0)} />
        {(["svg", "png"] as const).map((format) => (
          <button key={format} type="button" class="plain" title="Save as a picture" onClick={() => save(format)}>
            {format.toUpperCase()}
          </button>
        ))}
      </div>
    </div>
  );
}
