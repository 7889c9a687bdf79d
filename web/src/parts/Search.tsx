import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { useLoaded } from "../data/loading";
import type { Atlas, End, Entry } from "../data/types";
import { go, link, type Page } from "../route";
import { fullName, nameParts } from "../words";
import { Icon, shapeOf } from "./Icon";

const MOST_MATCHES = 12;

type Match = End & { materialized: string };

/** Those with every word in their full name: exact names first, then tables, then columns. */
function matches(index: Entry[], query: string): Match[] {
  const whole = query.trim().toLowerCase();
  const words = whole.split(/\s+/);
  const ranks: Match[][] = [[], [], []];
  for (const { table, columns, materialized } of whole ? index : []) {
    for (const column of [null, ...columns]) {
      const name = fullName(table, column).toLowerCase();
      if (!words.every((word) => name.includes(word))) continue;
      const rank = ranks[name === whole || name.endsWith(`.${whole}`) ? 0 : column === null ? 1 : 2];
      if (rank && rank.length < MOST_MATCHES) rank.push({ table, column, materialized });
    }
  }
  return ranks.flat().slice(0, MOST_MATCHES);
}

export function Search({ atlas, page }: { atlas: Atlas; page: Page }) {
  const input = useRef<HTMLInputElement>(null);
  const [query, setQuery] = useState("");
  const [isOpen, setOpen] = useState(false);
  const [active, setActive] = useState(0);
  const index = useLoaded(() => (isOpen ? atlas.index() : undefined), [atlas, isOpen]).value;
  const found = useMemo(() => matches(index ?? [], query), [index, query]);

  useEffect(() => {
    const summon = (event: KeyboardEvent) => {
      const isTyping = (event.target as Element).closest("input, textarea, [contenteditable]");
      if ((event.key === "/" && !isTyping) || (event.key === "k" && (event.ctrlKey || event.metaKey))) {
        event.preventDefault();
        input.current?.focus();
      }
    };
    addEventListener("keydown", summon);
    return () => removeEventListener("keydown", summon);
  }, []);

  const choose = (match?: Match) => {
    if (!match) return;
    go(link(page, { table: match.table, column: match.column }));
    setQuery("");
    input.current?.blur();
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && found.length) setActive((active + step + found.length) % found.length);
    else if (event.key === "Enter") choose(found[active]);
    else if (event.key === "Escape") input.current?.blur();
    else return;
    event.preventDefault();
  };
  return (
    <div class="search">
      <Icon shape="search" />
      <input
        ref={input}
        role="combobox"
        aria-label="Search models and columns"
        aria-expanded={found.length > 0}
        aria-controls="matches"
        aria-activedescendant={`match-${active}`}
        placeholder="Search models and columns"
        value={query}
        onInput={(event) => {
          setQuery(event.currentTarget.value);
          setActive(0);
        }}
        onFocus={() => setOpen(true)}
        onBlur={() => setOpen(false)}
        onKeyDown={onKeyDown}
      />
      <kbd>/</kbd>
      {isOpen && query.trim() && (
        <div id="matches" class="matches" role="listbox">
          {found.map((match, at) => (
            <div
              key={at}
              id={`match-${at}`}
              role="option"
              tabIndex={-1}
              aria-selected={at === active}
              onMouseDown={() => choose(match)}
            >
              <Icon shape={shapeOf(match.materialized)} />
              <b>{match.column ?? nameParts(match.table)[1]}</b>
              <small>{match.column === null ? nameParts(match.table)[0] : match.table}</small>
            </div>
          ))}
          {!found.length && <small>{index ? "Nothing has that name." : "Loading…"}</small>}
        </div>
      )}
    </div>
  );
}
