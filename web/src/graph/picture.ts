/** Saves the graph as a file that looks the same without the app. */
import { PICTURE_FONT } from "../fonts";
import type { Size } from "./layout";

const SVG = "http://www.w3.org/2000/svg";
const MARGIN = 32;
const MOST_PIXELS_A_SIDE = 8192;
const STROKE = ["stroke", "stroke-width", "stroke-dasharray", "stroke-linecap", "stroke-linejoin", "stroke-opacity"];
const PAINT = ["fill", "fill-opacity", "opacity"];
const TEXT = ["font-family", "font-size", "font-weight", "text-anchor"];

function standalone(world: SVGGElement, width: number, height: number): string {
  const copy = world.cloneNode(true) as SVGGElement;
  const originals = world.querySelectorAll("*");
  for (const [at, element] of [...copy.querySelectorAll("*")].entries()) {
    const style = getComputedStyle(originals[at] as Element);
    const properties = { g: ["opacity"], title: [], text: [...PAINT, ...TEXT] }[element.tagName] ?? [
      ...PAINT,
      ...STROKE,
    ];
    for (const name of properties) element.setAttribute(name, style.getPropertyValue(name));
    for (const name of ["class", "role", "tabindex", "aria-label", "data-end"]) element.removeAttribute(name);
  }
  copy.setAttribute("transform", `translate(${MARGIN} ${MARGIN})`);
  const made = (tag: string, attributes: Record<string, string | number>) => {
    const element = document.createElementNS(SVG, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
    return element;
  };
  const svg = made("svg", { width, height, viewBox: `0 0 ${width} ${height}` });
  const font = Object.assign(made("style", {}), { textContent: PICTURE_FONT });
  svg.append(font, made("rect", { width, height, fill: getComputedStyle(document.body).backgroundColor }), copy);
  return new XMLSerializer().serializeToString(svg);
}

async function rasterized(svg: string, width: number, height: number): Promise<Blob | null> {
  const image = Object.assign(new Image(), { src: `data:image/svg+xml,${encodeURIComponent(svg)}` });
  await image.decode();
  const scale = Math.min(2, MOST_PIXELS_A_SIDE / Math.max(width, height));
  const canvas = Object.assign(document.createElement("canvas"), { width: width * scale, height: height * scale });
  canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

export async function savePicture(world: SVGGElement, size: Size, format: "svg" | "png") {
  const [width, height] = [Math.ceil(size.width + 2 * MARGIN), Math.ceil(size.height + 2 * MARGIN)];
  const svg = standalone(world, width, height);
  const file = format === "svg" ? new Blob([svg], { type: "image/svg+xml" }) : await rasterized(svg, width, height);
  if (!file) return;
  const href = URL.createObjectURL(file);
  Object.assign(document.createElement("a"), { href, download: `lineage.${format}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
