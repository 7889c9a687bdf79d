/** Beside the graph: what was chosen, and the SQL of each hop. */

import type { Atlas, Card, End, Session } from "../data/types";
import type { Path } from "../graph/walk";
import { Code } from "../parts/Code";
import { IconButton } from "../parts/Icon";
import { Name } from "../parts/Name";
import { Remarks } from "../parts/States";
import { Tags } from "../parts/Tags";
import { link } from "../route";
import { isEditable, nameParts } from "../words";
import { Hops } from "./Hops";

interface Props {
  card: Card;
  column: string | null;
  /** The fields that the column reads in the end. */
  fields?: string[];
  path: Path;
  /** False while only the part that is drawn is known. */
  isWhole: boolean;
  atlas: Atlas;
  session: Session;
  pick(end?: End): void;
}

export function Panel({ card, column: name, fields, path, isWhole, atlas, session, pick }: Props) {
  const column = card.columns.find((each) => each.name === name);
  const [schema, table] = nameParts(card.table);
  return (
    <aside class="panel" aria-label="Details">
      <header>
        <small>
          <Name text={column ? card.table : schema} />
        </small>
        <h1>
          <Name text={column?.name ?? table} />
        </h1>
        <IconButton shape="close" label="Close" onClick={() => pick()} />
        <div class="pills">
          <span class="pill accent">{column?.kind ?? card.materialized}</span>
          {column?.type && <span class="pill">{column.type.toLowerCase()}</span>}
          {column && <Tags column={column} />}
          <a href={link("catalog", { table: card.table })}>Catalog</a>
          {card.text && isEditable(card.path) && !session.read_only && (
            <a href={link("editor", { table: card.table })}>Edit</a>
          )}
        </div>
        {(column ?? card).description && <p>{(column ?? card).description}</p>}
        {fields?.map((field) => (
          <p key={field} class="quiet">
            Reads <code>{field}</code>
          </p>
        ))}
      </header>
      <Remarks remarks={card.problems} />
      {column ? (
        <>
          <Hops title="Comes from" side="up" {...{ atlas, path, isWhole, pick }} />
          <Hops title="Goes to" side="down" {...{ atlas, path, isWhole, pick }} />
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
