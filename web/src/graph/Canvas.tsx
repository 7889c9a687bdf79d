/** The graph as one SVG that pans and zooms. */
import { select } from "d3-selection";
import { type ZoomTransform, zoom, zoomTransform } from "d3-zoom";
import type { ComponentChildren } from "preact";
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import type { Card, End } from "../data/types";
import { IconButton } from "../parts/Icon";
import type { Box, Fold } from "./boxes";
import { type CardActions, CardView } from "./CardView";
import { arrange, type Scene, sceneOf } from "./layout";
import { Minimap } from "./Minimap";
import { savePicture } from "./picture";
import { firstView, fitsReadably, keepingPlace, LARGEST_AT_FIRST, MARGIN, showingNew, wholeView } from "./viewport";
import { keyOf, type Path } from "./walk";

const PAN_KEYS: Record<string, [number, number]> = {
  ArrowLeft: [1, 0],
  ArrowRight: [-1, 0],
  ArrowUp: [0, 1],
  ArrowDown: [0, -1],
};

interface Props extends Partial<CardActions> {
  path: Path;
  /** Of a saved picture. */
  title: string;
  focus?: End;
  foldOf(card: Card): Fold;
  /** The view starts anew when this changes. Through any other change it keeps its place. */
  subject: string;
  badges?: Map<string, string>;
  /** Says how much is drawn. */
  children?: ComponentChildren;
}

/** What the view's next move depends on. */
interface Place {
  scene?: Scene;
  subject?: string;
  /** Whether the user has left the view as it opened, so that it may be fitted again. */
  isUntouched: boolean;
  /** What was last clicked, which is to stay where it is until the user moves the view. */
  anchor?: End;
  /** Whether the user is waiting for the anchor's neighbours. */
  wantsNew?: boolean;
}

export function Canvas({ path, title, focus, foldOf, subject, badges, pick, fold, more, children }: Props) {
  const host = useRef<HTMLDivElement>(null);
  const svg = useRef<SVGSVGElement>(null);
  const world = useRef<SVGGElement>(null);
  const place = useRef<Place>({ isUntouched: true }).current;
  const [hovered, setHovered] = useState<string>();
  const [ownFolds, setOwnFolds] = useState(new Map<string, Fold>());
  const folds = new Map([...path.cards].map(([table, card]) => [table, ownFolds.get(table) ?? foldOf(card)]));
  const arranged = useMemo(
    () => arrange(path, (card) => folds.get(card.table) ?? "path"),
    [path, [...folds.values()].join()],
  );
  const [frame, setFrame] = useState({ width: 1, height: 1 });
  const room = (frame.width - 2 * MARGIN) / LARGEST_AT_FIRST;
  const scene = useMemo(() => sceneOf(arranged, path.links, room), [arranged, room]);
  const [zooming] = useState(() =>
    zoom<SVGSVGElement, unknown>()
      .scaleExtent([0.01, 2.5])
      .clickDistance(4)
      .on("zoom", (event) => {
        world.current?.setAttribute("transform", event.transform);
        Object.assign(place, { isUntouched: false, anchor: undefined });
      }),
  );
  const surface = () => select(svg.current as SVGSVGElement);
  const measured = () => svg.current?.getBoundingClientRect() ?? new DOMRect();
  const show = (view: ZoomTransform) => zooming.transform(surface(), view);

  useLayoutEffect(() => {
    surface().call(zooming).on("dblclick.zoom", null);
    const measure = () => setFrame({ width: measured().width, height: measured().height });
    const observer = new ResizeObserver(measure);
    observer.observe(host.current as Element);
    measure();
    return () => observer.disconnect();
  }, []);
  useLayoutEffect(() => {
    const { scene: before, anchor } = place;
    const size = measured();
    if (place.subject !== subject) {
      const wasClicked = anchor !== undefined && focus !== undefined && keyOf(anchor) === keyOf(focus);
      place.isUntouched = !wasClicked || fitsReadably(scene, size);
    }
    const now = zoomTransform(svg.current as SVGSVGElement);
    const kept = before && !place.isUntouched ? keepingPlace(now, before, scene, size, anchor) : undefined;
    const from = place.wantsNew && scene.boxes.get(anchor?.table ?? "");
    const added = [...scene.boxes.values()].filter((box) => !before?.boxes.has(box.card.table));
    show(kept && from ? showingNew(kept, from, added, size) : (kept ?? firstView(scene, size, focus)));
    Object.assign(place, { scene, subject, isUntouched: !kept, anchor, wantsNew: false });
  }, [scene, subject, frame]);

  const onKeyDown = (event: KeyboardEvent) => {
    const pan = PAN_KEYS[event.key];
    const factor = { "+": 1.25, "=": 1.25, "-": 0.8 }[event.key];
    const step = 80 / zoomTransform(svg.current as SVGSVGElement).k;
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (pan) zooming.translateBy(surface(), pan[0] * step, pan[1] * step);
    else if (factor) zooming.scaleBy(surface(), factor);
    else if (event.key === "0") show(wholeView(scene, frame));
    else return;
    event.preventDefault();
  };
  const bringIntoView = (event: FocusEvent) => {
    const target = event.target as Element;
    const [view, at] = [measured(), target.getBoundingClientRect()];
    if (!svg.current?.contains(target) || !target.matches(":focus-visible")) return;
    if (at.left >= view.left && at.right <= view.right && at.top >= view.top && at.bottom <= view.bottom) return;
    const { k } = zoomTransform(svg.current);
    zooming.translateBy(surface(), (view.x + view.width / 2 - at.x) / k, (view.y + view.height / 2 - at.y) / k);
  };
  const foldHere = ({ card, rows }: Box) =>
    setOwnFolds(new Map(ownFolds).set(card.table, rows.length < card.columns.length ? "all" : "path"));

  // Pointing at a column redraws the edges, and leaves the cards alone.
  const cards = useMemo(() => {
    const hold = (table: string, wantsNew = false) =>
      Object.assign(place, { anchor: { table, column: null }, isUntouched: false, wantsNew });
    const actions: CardActions = {
      pick(end) {
        place.anchor = end;
        pick?.(end);
      },
      fold(box) {
        hold(box.card.table);
        (fold ?? foldHere)(box);
      },
      more: more && ((table) => hold(table, true) && more(table)),
    };
    return [...scene.boxes].map(([table, box]) => (
      <CardView key={table} {...{ box, path, focus, actions }} badge={badges?.get(table)} />
    ));
  }, [scene, focus, badges, pick, more, fold]);
  const save = (format: "svg" | "png") => world.current && savePicture(world.current, scene, title, format);
  return (
    <div
      ref={host}
      class="canvas"
      role="application"
      aria-label="Lineage graph"
      onKeyDown={onKeyDown}
      onFocusIn={bringIntoView}
    >
      <svg
        ref={svg}
        class="scene"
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
        <IconButton shape="fit" label="Fit the whole graph" onClick={() => show(wholeView(scene, frame))} />
        {(["svg", "png"] as const).map((format) => (
          <button key={format} type="button" class="plain" title="Save as a picture" onClick={() => save(format)}>
            {format.toUpperCase()}
          </button>
        ))}
        {children && <span class="count">{children}</span>}
      </div>
      <Minimap
        {...{ scene, frame, zooming }}
        focus={focus?.table}
        centreOn={(x, y) => zooming.translateTo(surface(), x, y)}
      />
    </div>
  );
}
