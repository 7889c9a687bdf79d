import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Entry } from "../data/types";
import { link, type Page } from "../route";
import { nameParts } from "../words";
import { Icon, shapeOf } from "./Icon";
import { Name } from "./Name";

const MOST_LISTED = 500;

interface Props {
  entries: Entry[];
  page: Page;
  current?: string | null;
  /** A word to stand beside a table's name. */
  markOf(entry: Entry): string | false;
  children?: ComponentChildren;
}

/** Tables by schema, to choose one from. The filter also finds a mark, such as `failed`. */
export function TableList({ entries, page, current, markOf, children }: Props) {
  const [filter, setFilter] = useState("");
  const list = useRef<HTMLDivElement>(null);
  const mark = (entry: Entry) => markOf(entry) || (entry.has_errors ? "error" : "");
  const words = filter.toLowerCase().split(/\s+/);
  const matching = entries.filter((entry) =>
    words.every((word) => entry.table.toLowerCase().includes(word) || mark(entry) === word),
  );
  const listed = matching.filter((entry, at) => at < MOST_LISTED || entry.table === current || mark(entry));
  const schemaOf = (entry?: Entry) => entry && (nameParts(entry.table)[0] || "exposures");
  useLayoutEffect(() => {
    list.current?.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
  }, [current, entries.length]);
  return (
    <nav class="tables" aria-label="Tables">
      {children}
      <input
        aria-label="Filter"
        placeholder="Filter"
        value={filter}
        onInput={(event) => setFilter(event.currentTarget.value)}
      />
      <div class="listed" ref={list}>
        {listed.map((entry, at) => [
          schemaOf(entry) !== schemaOf(listed[at - 1]) && <h2 key="schema">{schemaOf(entry)}</h2>,
          <a
            key={entry.table}
            href={link(page, { table: entry.table })}
            aria-current={entry.table === current ? "page" : undefined}
          >
            <Icon shape={shapeOf(entry.materialized)} />
            <span class="label">
              <Name text={nameParts(entry.table)[1]} />
            </span>
            {mark(entry) && <span class={`pill ${mark(entry)}`}>{mark(entry)}</span>}
          </a>,
        ])}
        {matching.length > listed.length && (
          <p class="quiet">Filter to see the other {matching.length - listed.length}.</p>
        )}
      </div>
    </nav>
  );
}
