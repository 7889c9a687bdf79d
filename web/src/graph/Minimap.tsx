import type { ZoomBehavior, ZoomTransform } from "d3-zoom";
import { useLayoutEffect, useMemo, useState } from "preact/hooks";
import type { Size } from "./boxes";
import type { Scene } from "./layout";

/** Of the frame's width and of its height. */
const SHARE = 0.2;
const PADDING = 30;

interface Props {
  scene: Scene;
  frame: Size;
  focus?: string;
  zooming: ZoomBehavior<SVGSVGElement, unknown>;
  centreOn(x: number, y: number): void;
}

/** The whole scene in small, while a part of it is out of view. A click or a drag moves the view. */
export function Minimap({ scene, frame, focus, zooming, centreOn }: Props) {
  const [view, setView] = useState<ZoomTransform>();
  useLayoutEffect(() => void zooming.on("zoom.minimap", (event) => setView(event.transform)), [zooming]);
  const boxes = useMemo(() => {
    const lit = new Set(scene.wires.flatMap(({ link }) => (link.strong ? [link.from.table, link.to.table] : [])));
    return [...scene.boxes].map(([table, { x, y, width, height }]) => (
      <rect
        key={table}
        class={table === focus ? "focused" : lit.has(table) ? "lit" : ""}
        {...{ x, y, width, height }}
      />
    ));
  }, [scene, focus]);
  if (!view) return null;
  const [x, y] = view.invert([0, 0]);
  const seen = { x, y, width: frame.width / view.k, height: frame.height / view.k };
  if (x <= 0 && y <= 0 && x + seen.width >= scene.width && y + seen.height >= scene.height) return null;
  const [width, height] = [scene.width + 2 * PADDING, scene.height + 2 * PADDING];
  const scale = SHARE * Math.min(frame.width / width, frame.height / height);
  const move = (event: PointerEvent) => {
    if (!event.buttons) return;
    const map = event.currentTarget as SVGSVGElement;
    map.setPointerCapture(event.pointerId);
    const at = new DOMPoint(event.clientX, event.clientY).matrixTransform(map.getScreenCTM()?.inverse());
    centreOn(Math.min(Math.max(at.x, 0), scene.width), Math.min(Math.max(at.y, 0), scene.height));
  };
  return (
    <svg
      class="minimap"
      role="img"
      aria-label="Minimap"
      width={Math.max(width * scale, 60)}
      height={Math.max(height * scale, 40)}
      viewBox={`${-PADDING} ${-PADDING} ${width} ${height}`}
      onPointerDown={move}
      onPointerMove={move}
    >
      {boxes}
      <rect class="seen" {...seen} />
    </svg>
  );
}
