/** Beside the graph: what was chosen, and the SQL of each hop. */
import { useState } from "preact/hooks";
import type { Card, End, Session } from "../data/types";
import { familyOf } from "../graph/roles";
import { keyOf, type Link, type Path, type Side } from "../graph/walk";
import { Code, spanOf } from "../parts/Code";
import { IconButton } from "../parts/Icon";
import { Remarks } from "../parts/States";
import { Tags } from "../parts/Tags";
import { link } from "../route";
import { fullName, nameParts } from "../words";

const HOPS_AT_FIRST = 4;

type Pick = (end?: End) => void;

interface Props {
  card: Card;
  column: string | null;
  path: Path;
  session: Session;
  pick: Pick;
}

export function Panel({ card, column: name, path, session, pick }: Props) {
  const column = card.columns.find((each) => each.name === name);
  const [schema, table] = nameParts(card.table);
  return (
    <aside class="panel" aria-label="Details" key={fullName(card.table, name)}>
      <header>
        <small>{column ? card.table : schema}</small>
        <h1>{column?.name ?? table}</h1>
        <IconButton shape="close" label="Close" onClick={() => pick()} />
        <div class="pills">
          <span class="pill accent">{column?.kind ?? card.materialized}</span>
          {column?.type && <span class="pill">{column.type.toLowerCase()}</span>}
          {column && <Tags column={column} />}
          <a href={link("catalog", { table: card.table })}>Catalog</a>
          {card.text && !session.read_only && <a href={link("editor", { table: card.table })}>Edit</a>}
        </div>
        {(column ?? card).description && <p>{(column ?? card).description}</p>}
      </header>
      <Remarks remarks={card.problems} />
      {column ? (
        <>
          <Hops title="Comes from" side="up" path={path} pick={pick} />
          <Hops title="Goes to" side="down" path={path} pick={pick} />
        </>
      ) : (
        <section>
          {card.columns.length > 0 && <p class="quiet">Click a column to follow it.</p>}
          {card.text && <Code text={card.text} />}
        </section>
      )}
    </aside>
  );
}

/** One hop for each expression or clause, however many columns it reads. */
function hopsOf(path: Path, side: Side): Link[][] {
  const hops = new Map<string, Link[]>();
  for (const link of path.links.filter((each) => each.side === side && each.inflow.role !== "rows")) {
    const key = `${keyOf(link.to)}\0${link.inflow.role}`;
    hops.set(key, [...(hops.get(key) ?? []), link]);
  }
  return [...hops.values()];
}

function Hops({ title, side, path, pick }: { title: string; side: Side; path: Path; pick: Pick }) {
  const [count, setCount] = useState(HOPS_AT_FIRST);
  const hops = hopsOf(path, side);
  return (
    <section aria-label={title}>
      <h2>
        {title} <span>{hops.length || ""}</span>
      </h2>
      {hops.slice(0, count).map((links, at) => (
        <Hop key={at} links={links} path={path} pick={pick} />
      ))}
      {!hops.length && <p class="quiet">{side === "up" ? "It starts here." : "Nothing in view reads it."}</p>}
      {hops.length > count && (
        <button type="button" onClick={() => setCount(Infinity)}>
          Show {hops.length - count} more
        </button>
      )}
    </section>
  );
}

function Hop({ links, path, pick }: { links: Link[]; path: Path; pick: Pick }) {
  const [{ to, inflow }] = links as [Link];
  const card = path.cards.get(to.table);
  const named = (end: End) => (
    <button key={keyOf(end)} type="button" class="link" onClick={() => pick(end)}>
      {fullName(end.table, end.column)}
    </button>
  );
  const family = familyOf(inflow.role);
  return (
    <article class={`hop ${family}`}>
      <h3>
        {named(to)}
        <span class="role">{{ rows: "reads", order: inflow.role }[family] ?? family}</span>
      </h3>
      {card?.text && inflow.line && <Code text={card.text} mark={spanOf(card.text, inflow.line, inflow.expression)} />}
      <footer>from {links.map((each) => named(each.from))}</footer>
    </article>
  );
}
