/** Beside a tag's graph: what `headwater tags` lists. */
import type { ComponentChildren } from "preact";
import type { End, Tagged, TaggedEnd } from "../data/types";
import { useFirst } from "../parts/first";
import { IconButton } from "../parts/Icon";
import { Name } from "../parts/Name";
import { counted, fullName } from "../words";
import { Part } from "./Part";

const AT_FIRST = 20;
const MOST_NAMED = 4;

export function TagPanel({ tag, pick }: { tag: Tagged & { name: string }; pick(end?: End): void }) {
  const item = (end: End, note: string, way: string[]) => (
    <div key={fullName(end.table, end.column) + note} class="reached">
      <button type="button" class="link" onClick={() => pick(end)}>
        <Name text={fullName(end.table, end.column)} />
      </button>
      <small title={way.join(" → ")}>
        <Name text={note} />
      </small>
    </div>
  );
  const arrival = ({ table, column, way, assumed }: TaggedEnd) => {
    const from = way.length > 1 ? `from ${way.at(-2)}` : "tagged here";
    return item({ table, column }, assumed ? `${from}; assumed, as lineage cannot rule it out` : from, way);
  };
  const shaped = tag.shaped.map(({ table, columns, roles, way }) => {
    const which = columns.length > MOST_NAMED ? counted(columns.length, "column") : columns.join(", ");
    return item({ table, column: null }, `${which}: ${roles.join(", ").replace("_", " ")} by ${way[0]}`, way);
  });
  return (
    <aside class="panel" aria-label="Details">
      <header>
        <small>Tag</small>
        <h1>{tag.name}</h1>
        <IconButton shape="close" label="Close" onClick={() => pick()} />
      </header>
      <Listed title="In the value of" items={tag.carried.map(arrival)} />
      <Listed title="Masked at" items={tag.masked.map(arrival)} />
      <Listed title="Only filters, joins, groups or orders" items={shaped} />
    </aside>
  );
}

function Listed({ title, items }: { title: string; items: ComponentChildren[] }) {
  const [shown, more] = useFirst(items, AT_FIRST);
  if (!items.length) return null;
  return (
    <Part title={title} extent={String(items.length)}>
      {shown}
      {more}
    </Part>
  );
}
