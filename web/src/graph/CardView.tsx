import type { ComponentChildren } from "preact";
import type { Column, End } from "../data/types";
import { Stroke, shapeOf } from "../parts/Icon";
import { counted, fullName, nameParts } from "../words";
import { type Box, HEAD, ROW, WIDTH } from "./layout";
import { keyOf, type Path } from "./walk";

const KIND_SIGNS: Record<string, string> = { aggregated: "Σ", transformed: "ƒ", constant: "=" };

/** One for each font, since changing a canvas's font is slow. */
const rulers = new Map<string, CanvasRenderingContext2D>();

function widthOf(text: string, font: string): number {
  const ruler = rulers.get(font) ?? document.createElement("canvas").getContext("2d");
  if (!ruler) return text.length * 7;
  if (!rulers.has(font)) rulers.set(font, Object.assign(ruler, { font: `${font} Inter, sans-serif` }));
  return ruler.measureText(text).width;
}

function fitted(text: string, font: string, room: number): string {
  if (widthOf(text, font) <= room) return text;
  let kept = text.slice(0, 60);
  while (kept && widthOf(`${kept}…`, font) > room) kept = kept.slice(0, -1);
  return `${kept}…`;
}

export interface CardActions {
  pick?(end: End): void;
  fold(box: Box): void;
  more?(table: string): void;
}

interface Props {
  box: Box;
  path: Path;
  focus?: End;
  /** A word in place of its materialization, which also gives the card its colour. */
  badge?: string;
  actions: CardActions;
}

interface ButtonProps {
  label: string;
  classes: string;
  x?: number;
  y?: number;
  end?: End;
  onPress(): void;
  children: ComponentChildren;
}

function Button({ label, classes, x = 0, y = 0, end, onPress, children }: ButtonProps) {
  const onKeyDown = (event: KeyboardEvent) => {
    if (event.key !== "Enter" && event.key !== " ") return;
    event.preventDefault();
    onPress();
  };
  return (
    <g
      role="button"
      tabindex={0}
      aria-label={label}
      class={classes}
      data-end={end && keyOf(end)}
      transform={`translate(${x} ${y})`}
      onClick={onPress}
      onKeyDown={onKeyDown}
    >
      {children}
    </g>
  );
}

function ColumnRow({ column }: { column: Column }) {
  const tag = fitted(column.tags[0] ?? "", "600 9.5px", 44);
  const tagWidth = tag ? widthOf(tag, "600 9.5px") + 10 : 0;
  const sign = KIND_SIGNS[column.kind];
  const right = WIDTH - (sign ? 26 : 12);
  return (
    <>
      <title>{[column.name, column.type, column.kind, column.description].filter(Boolean).join(" · ")}</title>
      <rect class="band" x={4} y={1} width={WIDTH - 8} height={ROW - 2} rx={5} />
      <text class="name" x={12} y={15}>
        {fitted(column.name, "600 12px", right - 14 - tagWidth)}
      </text>
      {tag && <rect class="tag-back" x={right - tagWidth} y={4} width={tagWidth} height={14} rx={7} />}
      {tag && (
        <text class="tag-text" x={right - tagWidth + 5} y={14.3}>
          {tag}
        </text>
      )}
      {sign && (
        <text class="sign" x={WIDTH - 16} y={15}>
          {sign}
        </text>
      )}
    </>
  );
}

export function CardView({ box, path, focus, badge, actions }: Props) {
  const { card, rows, height } = box;
  const [schema, name] = nameParts(card.table);
  const whole = { table: card.table, column: null };
  const hasErrors = card.problems.some((problem) => problem.severity === "error");
  const note = (badge ?? (hasErrors ? "error" : card.materialized)).replace("_", " ");
  const folded = card.columns.length - rows.length;
  const stateOf = (end: End) => {
    if (focus && keyOf(focus) === keyOf(end)) return "chosen";
    const strong = path.lit.get(keyOf(end));
    return strong === undefined ? (path.lit.size ? "unlit" : "") : strong ? "lit" : "shaping";
  };
  const classes = `card is-${shapeOf(card.materialized)} tone-${badge ?? (hasErrors ? "error" : "none")}`;
  return (
    <g class={`${classes} ${focus?.table === card.table ? "focused" : ""}`} transform={`translate(${box.x} ${box.y})`}>
      <rect class="shadow" x={-1} y={1} width={WIDTH + 2} height={height + 2} rx={11} />
      <rect class="body" width={WIDTH} height={height} rx={10} />
      <Button label={fullName(card.table)} classes="head" end={whole} onPress={() => actions.pick?.(whole)}>
        <title>{[fullName(card.table), card.description].filter(Boolean).join(" · ")}</title>
        <rect class="band" x={3} y={3} width={WIDTH - 6} height={HEAD - 6} rx={8} />
        <rect class="tile" x={10} y={10} width={26} height={26} rx={7} />
        <Stroke shape={shapeOf(card.materialized)} transform="translate(15 15)" />
        <text class="schema" x={44} y={19}>
          {schema ? fitted(schema, "10.5px", WIDTH - 60 - widthOf(note, "10px")) : card.materialized}
        </text>
        <text class="note" x={WIDTH - 10} y={19}>
          {(schema || note !== card.materialized) && note}
        </text>
        <text class="title" x={44} y={35}>
          {fitted(name, "600 13px", WIDTH - 52)}
        </text>
      </Button>
      {card.columns.length > 0 && <path class="rule" d={`M0 ${HEAD}H${WIDTH}`} />}
      {rows.map((column, at) => {
        const end = { table: card.table, column: column.name };
        return (
          <Button
            key={column.name}
            label={fullName(card.table, column.name)}
            classes={`column ${stateOf(end)}`}
            y={HEAD + 3 + at * ROW}
            end={end}
            onPress={() => actions.pick?.(end)}
          >
            <ColumnRow column={column} />
          </Button>
        );
      })}
      {box.folds && (
        <Button
          label={`${folded ? "Expand" : "Collapse"} ${card.table}`}
          classes="foot"
          y={height - ROW - 1}
          onPress={() => actions.fold(box)}
        >
          <rect class="band" x={4} y={1} width={WIDTH - 8} height={ROW - 4} rx={5} />
          <text x={12} y={14}>
            {folded ? `+ ${counted(folded, rows.length ? "more column" : "column")}` : "− Collapse"}
          </text>
        </Button>
      )}
      {(["up", "down"] as const).map((side) => {
        const count = [...(path.beyond.get(card.table)?.[side] ?? [])].filter((each) => !path.cards.has(each)).length;
        return count && actions.more ? (
          <Button
            key={side}
            label={`Show ${count} more ${side}stream of ${card.table}`}
            classes="beyond"
            x={side === "up" ? 0 : WIDTH}
            onPress={() => actions.more?.(card.table)}
          >
            <rect x={-17} y={-9} width={34} height={18} rx={9} />
            <text y={3.5}>+{count > 99 ? "99" : count}</text>
          </Button>
        ) : null;
      })}
    </g>
  );
}
