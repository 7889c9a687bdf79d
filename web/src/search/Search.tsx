import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { useLoaded } from "../data/loading";
import type { Atlas } from "../data/types";
import { Icon, shapeOf } from "../parts/Icon";
import { Name } from "../parts/Name";
import { go, link, type Page } from "../route";
import { nameParts } from "../words";
import { type Match, matches } from "./matches";

const AT_A_TIME = 50;

function tally(listed: number, found: number): string {
  if (!found) return "Nothing has that in its name, description or tags.";
  const all = `${found.toLocaleString("en")} ${found === 1 ? "match" : "matches"}`;
  return listed < found ? `${listed} of ${all}. Scroll for more, or add a word.` : all;
}

export function Search({ atlas, page }: { atlas: Atlas; page: Page }) {
  const input = useRef<HTMLInputElement>(null);
  const [query, setQuery] = useState("");
  const [isOpen, setOpen] = useState(false);
  const [active, setActive] = useState(0);
  const index = useLoaded(() => (isOpen ? atlas.index() : undefined), [atlas, isOpen]).value;
  const found = useMemo(() => matches(index ?? [], query), [index, query]);
  const [count, setCount] = useState(AT_A_TIME);
  const listed = found.slice(0, Math.max(count, active + 2));
  useEffect(() => void document.getElementById(`match-${active}`)?.scrollIntoView({ block: "nearest" }), [active]);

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
  const listMore = (event: Event) => {
    const { scrollTop, clientHeight, scrollHeight } = event.currentTarget as HTMLElement;
    if (scrollTop + 2 * clientHeight > scrollHeight) setCount(listed.length + AT_A_TIME);
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step && found.length) setActive(Math.min(Math.max(active + step, 0), found.length - 1));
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
        placeholder="Search names, descriptions and tags"
        value={query}
        onInput={(event) => {
          setQuery(event.currentTarget.value);
          setActive(0);
          setCount(AT_A_TIME);
        }}
        onFocus={() => setOpen(true)}
        onBlur={() => setOpen(false)}
        onKeyDown={onKeyDown}
      />
      <kbd>/</kbd>
      {isOpen && query.trim() && (
        <div class="matches">
          <div
            id="matches"
            role="listbox"
            tabIndex={-1}
            onScroll={listMore}
            onMouseDown={(event) => event.preventDefault()}
          >
            {listed.map((match, at) => (
              <div
                key={at}
                id={`match-${at}`}
                role="option"
                tabIndex={-1}
                aria-selected={at === active}
                onMouseDown={() => choose(match)}
              >
                <Icon shape={shapeOf(match.materialized)} />
                <span>
                  <b>
                    <Name text={match.column ?? nameParts(match.table)[1]} />
                  </b>{" "}
                  <small>
                    <Name text={match.column === null ? nameParts(match.table)[0] : match.table} />
                  </small>
                  {match.found && <small class="found">{match.found}</small>}
                </span>
              </div>
            ))}
          </div>
          <output>{index ? tally(listed.length, found.length) : "Loading…"}</output>
        </div>
      )}
    </div>
  );
}
