import { useState } from "preact/hooks";
import { useLoaded } from "../data/loading";
import type { Card, End } from "../data/types";
import { Canvas } from "./Canvas";
import { Legend } from "./Legend";
import { among, columnPath, UNBOUNDED } from "./walk";

interface Props {
  card: Card;
  parents: Card[];
  /** With none, every column is followed. */
  column: string | null;
  onColumn(column: string | null): void;
}

/** One query and the tables that it reads. */
export function OneHop({ card, parents, column, onColumn }: Props) {
  const [off, setOff] = useState<string[]>([]);
  const chosen = card.columns.filter((each) => each.name === column);
  const path = useLoaded(() => {
    const starts = (chosen.length ? chosen : card.columns).map((each) => ({ table: card.table, column: each.name }));
    const cards = [{ ...card, outflows: [] }, ...parents.map((parent) => ({ ...parent, inflows: [] }))];
    return columnPath(among(cards), [...starts, { table: card.table, column: null }], { ...UNBOUNDED, off });
  }, [card, parents, column, off]).value;
  const pick = (end: End) => onColumn(end.table === card.table && end.column !== column ? end.column : null);
  return (
    <div class={chosen.length ? "stage" : "stage calm"}>
      <div class="toolbar">
        <Legend off={off} onChange={setOff} />
      </div>
      {path && (
        <Canvas
          path={path}
          focus={{ table: card.table, column }}
          foldOf={(each) => (each.table === card.table ? "all" : "path")}
          title={`Lineage of ${card.table}`}
          subject={card.table}
          pick={pick}
        />
      )}
    </div>
  );
}
