/** Measures the text of cards. The fonts are those of styles/graph.css. */

export const FONTS = { title: "600 13px", name: "600 12px", small: "11px", chip: "600 11px" };

/** One for each font, since changing a canvas's font is slow. */
const rulers = new Map<string, CanvasRenderingContext2D>();

export function widthOf(text: string, font: string): number {
  const ruler = rulers.get(font) ?? document.createElement("canvas").getContext("2d");
  if (!ruler) return text.length * 7;
  if (!rulers.has(font)) rulers.set(font, Object.assign(ruler, { font: `${font} Inter, sans-serif` }));
  return ruler.measureText(text).width;
}

/** A name as lines that fit the room, broken after underscores. A part that has none may be wider. */
export function wrapped(text: string, font: string, room: number): string[] {
  const lines = [""];
  for (const part of text.split(/(?<=[_ ])(?![_ ])/)) {
    const line = lines.pop() ?? "";
    lines.push(...(line && widthOf(line + part, font) > room ? [line, part] : [line + part]));
  }
  return lines;
}

/** The text, without its middle if it is too long. Names that are alike mostly differ at an end. */
export function fitted(text: string, font: string, room: number): string {
  if (widthOf(text, font) <= room) return text;
  const cut = (kept: number) => `${text.slice(0, kept)}…${text.slice(-kept)}`;
  let kept = Math.min(text.length >> 1, 80);
  while (kept > 1 && widthOf(cut(kept), font) > room) kept--;
  return cut(kept);
}
