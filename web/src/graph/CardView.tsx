import type { ComponentChildren } from "preact";
import type { Column, End } from "../data/types";
import { Stroke, shapeOf } from "../parts/Icon";
import { counted, fullName, nameParts } from "../words";
import { type Box, besideName, chipsOf, ROW, TITLE_LEFT, TITLE_LINE } from "./boxes";
import { FONTS, fitted } from "./text";
import { keyOf, type Path } from "./walk";

const KIND_SIGNS: Record<string, string> = { aggregated: "Σ", transformed: "ƒ", constant: "=" };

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

function ColumnRow({ column, width }: { column: Column; width: number }) {
  const sign = KIND_SIGNS[column.kind];
  const chips = chipsOf(column);
  const leftOf = (at: number) => chips.slice(at).reduce((x, chip) => x - chip.width - 4, width - 22);
  return (
    <>
      <title>{[column.name, column.type, column.kind, column.description].filter(Boolean).join(" · ")}</title>
      <rect class="band" x={4} y={1} width={width - 8} height={ROW - 2} rx={5} />
      <text class="name" x={12} y={15}>
        {fitted(column.name, FONTS.name, width - besideName(column))}
      </text>
      {chips.map((chip, at) => (
        <g key={at} class={chip.isMask ? "chip mask" : "chip"} transform={`translate(${leftOf(at)} 3)`}>
          <rect width={chip.width} height={16} rx={8} />
          <text x={6} y={12}>
            {chip.text}
          </text>
        </g>
      ))}
      {sign && (
        <text class="sign" x={width - 16} y={15}>
          {sign}
        </text>
      )}
    </>
  );
}

export function CardView({ box, path, focus, badge, actions }: Props) {
  const { card, rows, width, height, head } = box;
  const [schema] = nameParts(card.table);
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
      <rect class="shadow" x={-1} y={1} width={width + 2} height={height + 2} rx={11} />
      <rect class="body" width={width} height={height} rx={10} />
      <Button label={fullName(card.table)} classes="head" end={whole} onPress={() => actions.pick?.(whole)}>
        <title>{[fullName(card.table), card.description].filter(Boolean).join(" · ")}</title>
        <rect class="band" x={3} y={3} width={width - 6} height={head - 6} rx={8} />
        <rect class="tile" x={10} y={10} width={26} height={26} rx={7} />
        <Stroke shape={shapeOf(card.materialized)} transform="translate(15 15)" />
        <text class="schema" x={TITLE_LEFT} y={19}>
          {schema || card.materialized}
        </text>
        <text class="note" x={width - 10} y={19}>
          {(schema || note !== card.materialized) && note.replace("materialized", "mat.")}
        </text>
        {box.title.map((line, at) => (
          <text key={at} class="title" x={TITLE_LEFT} y={35 + at * TITLE_LINE}>
            {fitted(line, FONTS.title, width - TITLE_LEFT - 8)}
          </text>
        ))}
      </Button>
      {card.columns.length > 0 && <path class="rule" d={`M0 ${head}H${width}`} />}
      {rows.map((column, at) => {
        const end = { table: card.table, column: column.name };
        return (
          <Button
            key={column.name}
            label={fullName(card.table, column.name)}
            classes={`column ${stateOf(end)}`}
            y={head + 3 + at * ROW}
            end={end}
            onPress={() => actions.pick?.(end)}
          >
            <ColumnRow column={column} width={width} />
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
          <rect class="band" x={4} y={1} width={width - 8} height={ROW - 4} rx={5} />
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
            x={side === "up" ? 0 : width}
            onPress={() => actions.more?.(card.table)}
          >
            <rect x={-19} y={-9} width={38} height={18} rx={9} />
            <text y={3.5}>{count > 999 ? "999+" : `+${count}`}</text>
          </Button>
        ) : null;
      })}
    </g>
  );
}
