import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Entry } from "../data/types";
import { link, type Page } from "../route";
import { nameParts } from "../words";
import { Icon, shapeOf } from "./Icon";

const MOST_LISTED = 300;

interface Props {
  entries: Entry[];
  page: Page;
  current: string | null;
  children?: ComponentChildren;
}

/** Tables by schema, to choose one from. */
export function TableList({ entries, page, current, children }: Props) {
  const [filter, setFilter] = useState("");
  const matching = entries.filter((entry) => entry.table.toLowerCase().includes(filter.trim().toLowerCase()));
  const listed = matching.slice(0, MOST_LISTED);
  const schemaOf = (entry?: Entry) => entry && (nameParts(entry.table)[0] || "exposures");
  return (
    <nav class="tables" aria-label="Tables">
      <input
        aria-label="Filter"
        placeholder="Filter"
        value={filter}
        onInput={(event) => setFilter(event.currentTarget.value)}
      />
      {listed.map((entry, at) => [
        schemaOf(entry) !== schemaOf(listed[at - 1]) && <h2 key="schema">{schemaOf(entry)}</h2>,
        <a
          key={entry.table}
          href={link(page, { table: entry.table })}
          aria-current={entry.table === current ? "page" : undefined}
        >
          <Icon shape={shapeOf(entry.materialized)} />
          <span>{nameParts(entry.table)[1]}</span>
        </a>,
      ])}
      {matching.length > listed.length && (
        <p class="quiet">Filter to see the other {matching.length - listed.length}.</p>
      )}
      {children}
    </nav>
  );
}
