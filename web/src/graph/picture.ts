/** Saves the graph as a file that looks the same without the app, with a title above it and a legend below. */
import { PICTURE_FONT } from "../fonts";
import type { Size } from "./boxes";
import type { Scene } from "./layout";
import { MEANINGS } from "./roles";
import { widthOf } from "./text";

const SVG = "http://www.w3.org/2000/svg";
const MARGIN = 32;
/** The height of the title, and of the legend. */
const BAND = 44;
const MOST_PIXELS_A_SIDE = 8192;
const STROKE = ["stroke", "stroke-width", "stroke-dasharray", "stroke-linecap", "stroke-linejoin", "stroke-opacity"];
const PAINT = ["fill", "fill-opacity", "opacity"];
const TEXT = ["font-family", "font-size", "font-weight", "text-anchor"];

function made(tag: string, attributes: Record<string, string | number>, ...children: (Node | string)[]): SVGElement {
  const element = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/** The title and the legend, around a scene at the origin, and how wide they are. */
function captionsOf(scene: Scene, title: string): [SVGElement, number] {
  const captions = made("g", { class: "captions" }, made("text", { class: "heading", y: -BAND + 14 }, title));
  const [drawn, y] = [new Set(scene.wires.map((wire) => wire.family)), scene.height + BAND - 8];
  let x = 0;
  for (const [family, meaning] of Object.entries(MEANINGS).filter(([family]) => drawn.has(family))) {
    const line = made("g", { class: `wire ${family}` }, made("path", { class: "line", d: `M${x} ${y - 4}h30` }));
    captions.append(line, made("text", { x: x + 38, y }, meaning));
    x += widthOf(meaning, "12px") + 62;
  }
  const signs = "Σ aggregated · ƒ transformed · = constant";
  captions.append(made("text", { x, y }, signs));
  return [captions, Math.max(x + widthOf(signs, "12px"), widthOf(title, "600 18px"))];
}

/** A copy that has its styles as attributes. */
function styledCopy(original: SVGElement): SVGElement {
  const copy = original.cloneNode(true) as SVGElement;
  const originals = original.querySelectorAll("*");
  for (const [at, element] of [...copy.querySelectorAll("*")].entries()) {
    const style = getComputedStyle(originals[at] as Element);
    const properties = { g: ["opacity"], title: [], text: [...PAINT, ...TEXT] }[element.tagName];
    for (const name of properties ?? [...PAINT, ...STROKE]) element.setAttribute(name, style.getPropertyValue(name));
    for (const name of ["class", "role", "tabindex", "aria-label", "data-end"]) element.removeAttribute(name);
  }
  return copy;
}

function standalone(world: SVGGElement, scene: Scene, title: string): [string, Size] {
  const [captions, needed] = captionsOf(scene, title);
  // In the page for a moment, so that its styles apply.
  world.append(captions);
  const copy = styledCopy(world);
  captions.remove();
  copy.setAttribute("transform", `translate(${MARGIN} ${MARGIN + BAND})`);
  const width = Math.ceil(Math.max(scene.width, needed) + 2 * MARGIN);
  const height = Math.ceil(scene.height + 2 * (MARGIN + BAND));
  const svg = made(
    "svg",
    { width, height, viewBox: `0 0 ${width} ${height}` },
    made("style", {}, PICTURE_FONT),
    made("rect", { width, height, fill: getComputedStyle(document.body).backgroundColor }),
    copy,
  );
  return [new XMLSerializer().serializeToString(svg), { width, height }];
}

async function rasterized(svg: string, { width, height }: Size): Promise<Blob | null> {
  const image = Object.assign(new Image(), { src: `data:image/svg+xml,${encodeURIComponent(svg)}` });
  await image.decode();
  const scale = Math.min(2, MOST_PIXELS_A_SIDE / Math.max(width, height));
  const canvas = Object.assign(document.createElement("canvas"), { width: width * scale, height: height * scale });
  canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

export async function savePicture(world: SVGGElement, scene: Scene, title: string, format: "svg" | "png") {
  const [svg, size] = standalone(world, scene, title);
  const file = format === "svg" ? new Blob([svg], { type: "image/svg+xml" }) : await rasterized(svg, size);
  if (!file) return;
  const href = URL.createObjectURL(file);
  const name = title.replace(/ \(.*\)$/, "").replace(/[^\p{L}\p{N}_.]+/gu, "-");
  Object.assign(document.createElement("a"), { href, download: `${name.toLowerCase()}.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
