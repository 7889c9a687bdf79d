/** SQL to read, with its colours and perhaps one stretch marked. */
import { PostgreSQL } from "@codemirror/lang-sql";
import { classHighlighter, highlightTree } from "@lezer/highlight";
import { useMemo } from "preact/hooks";

export type Span = [number, number];

interface Piece {
  text: string;
  classes: string;
}

const LONGEST_COLOURED = 200_000;

/** The server gives an expression on one line, so any white space may stand between its words. */
export function spanOf(text: string, line: number, expression?: string | null): Span {
  const before = text.split("\n", line);
  const end = before.join("\n").length;
  const start = end - (before.at(-1)?.length ?? 0);
  const words = expression?.slice(0, 5000).trim().split(/\s+/);
  const escaped = words?.map((word) => word.replace(/[.*+?^${}()|[\]\\]/g, "\\$&")).join("\\s+");
  const found = escaped ? new RegExp(`(?<![\\w.])${escaped}(?!\\w)`).exec(text.slice(start)) : null;
  return found && start + found.index <= end
    ? [start + found.index, start + found.index + found[0].length]
    : [start, end];
}

/** Lines and columns count from 1, and the server counts code points. */
export function spanAt(text: string, at: { line: number; column: number; length: number }): Span {
  const before = text.split("\n", at.line);
  const line = before.at(-1) ?? "";
  const offset = (count: number) => before.join("\n").length - line.length + [...line].slice(0, count).join("").length;
  return [offset(at.column - 1), offset(at.column - 1 + at.length)];
}

function linesOf(text: string, [from, to]: Span, mark: Span, names: Span[]): Piece[][] {
  const lines: Piece[][] = [[]];
  let at = from;
  const edges = [mark, ...names].flat().sort((a, b) => a - b);
  const covers = ([start, end]: Span) => at >= start && at < end;
  const advance = (end: number, classes: string) => {
    for (const cut of [...edges.filter((edge) => edge > at && edge < end), end]) {
      const marked = (names.some(covers) ? " named" : "") + (covers(mark) ? " marked" : "");
      for (const [number, part] of text.slice(at, cut).split("\n").entries()) {
        if (number) lines.push([]);
        if (part) lines.at(-1)?.push({ text: part, classes: classes + marked });
      }
      at = cut;
    }
  };
  if (text.length <= LONGEST_COLOURED) {
    const colour = (start: number, end: number, classes: string) => {
      advance(start, "");
      advance(end, classes);
    };
    highlightTree(PostgreSQL.language.parser.parse(text), classHighlighter, colour, from, to);
  }
  advance(to, "");
  return lines;
}

/** With a `mark`, just the lines that it is on. `names` stand out. */
export function Code({ text, mark, names = [] }: { text: string; mark?: Span; names?: Span[] }) {
  const [markFrom, markTo] = mark ?? [-1, -1];
  const { first, lines } = useMemo(() => {
    const all = text.trimEnd().split("\n");
    const lineAt = (offset: number) => text.slice(0, offset).split("\n").length - 1;
    const [first, last] = markFrom < 0 ? [0, all.length] : [lineAt(markFrom), lineAt(markTo) + 1];
    const from = first ? all.slice(0, first).join("\n").length + 1 : 0;
    return { first, lines: linesOf(text, [from, all.slice(0, last).join("\n").length], [markFrom, markTo], names) };
  }, [text, markFrom, markTo, names.join()]);
  return (
    <pre class="code">
      {lines.map((pieces, number) => (
        <div key={number} data-line={first + number + 1}>
          {pieces.map(({ text, classes }, at) => {
            const Tag = classes.endsWith(" marked") ? "mark" : "span";
            return (
              <Tag key={at} class={classes}>
                {text}
              </Tag>
            );
          })}
        </div>
      ))}
    </pre>
  );
}
