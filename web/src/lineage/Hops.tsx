/** The hops on one side of a column, each with the clauses and the steps that make it. */
import { useLoaded } from "../data/loading";
import type { Atlas, End, Quote, Step } from "../data/types";
import { familyOf } from "../graph/roles";
import { keyOf, type Link, type Path, type Side } from "../graph/walk";
import { Code, spanAt, spanOf } from "../parts/Code";
import { useFirst } from "../parts/first";
import { Name } from "../parts/Name";
import { link } from "../route";
import { counted, EXPOSURE, fullName, namesRead } from "../words";
import { Part } from "./Part";

const HOPS_AT_FIRST = 4;

interface Props {
  atlas: Atlas;
  path: Path;
  pick(end: End): void;
}

/** One hop for each column and role, however many columns it reads. Upstream, the hops say what shapes the rows. */
function hopsOf(links: Link[], side: Side): Link[][] {
  const hops = new Map<string, Link[]>();
  for (const link of links.filter((each) => side === "down" || each.inflow.role !== "rows")) {
    const key = `${keyOf(link.to)}\0${link.inflow.role}`;
    hops.set(key, [...(hops.get(key) ?? []), link]);
  }
  return [...hops.values()];
}

export function Hops({ title, side, isWhole, ...given }: Props & { title: string; side: Side; isWhole: boolean }) {
  const links = given.path.links.filter((each) => each.side === side);
  const [shown, more] = useFirst(hopsOf(links, side), HOPS_AT_FIRST);
  const reached = [...new Set(links.map((each) => (side === "up" ? each.from : each.to).table))];
  const exposures = reached.filter((table) => table.startsWith(EXPOSURE));
  const counts = Object.entries({ table: reached.length - exposures.length, exposure: exposures.length });
  const extent = counts.flatMap(([noun, count]) => (count ? counted(count, noun) : [])).join(", ");
  return (
    <Part title={title} extent={isWhole ? extent || "nothing" : "…"}>
      {exposures.length > 0 && (
        <div class="pills">
          {exposures.map((table) => (
            <a key={table} class="pill exposure" href={link("catalog", { table })}>
              {fullName(table)}
            </a>
          ))}
        </div>
      )}
      {shown.map((links, at) => (
        <Hop key={at} links={links} {...given} />
      ))}
      {!links.length && isWhole && <p class="quiet">{side === "up" ? "It starts here." : "Nothing reads it."}</p>}
      {more}
    </Part>
  );
}

function Hop({ links, atlas, path, pick }: Props & { links: Link[] }) {
  const [{ to, inflow }] = links as [Link];
  const text = path.cards.get(to.table)?.text;
  const all = useLoaded(() => (text ? atlas.quotes(to.table) : undefined), [atlas, to.table]).value ?? [];
  const sources = new Set(links.map((each) => keyOf(each.from)));
  const quotes = all.filter((each) => each.into === to.column && each.role === inflow.role && sources.has(keyOf(each)));
  const named = (end: End, name: string) => (
    <button key={name} type="button" class="link" onClick={() => pick(end)}>
      <Name text={name} />
    </button>
  );
  const family = familyOf(inflow.role);
  return (
    <article class={`hop ${family}`}>
      <h3>
        {named(to, fullName(to.table, to.column))}
        <span class="role">
          {{ rows: inflow.role === "rows" ? "its rows" : "reads", order: inflow.role }[family] ?? family}
        </span>
      </h3>
      {text && stepsOf(quotes).map((step, at) => <StepView key={at} step={step} text={text} />)}
      <footer>from {links.flatMap((each) => namesRead(each.inflow).map((name) => named(each.from, name)))}</footer>
    </article>
  );
}

/** Each step once, in the order of the file. */
function stepsOf(quotes: Quote[]): Step[] {
  const steps = new Map<string, Step>();
  for (const step of quotes.flatMap((quote) => quote.steps)) {
    const key = `${step.line}\0${step.expression}`;
    steps.set(key, { ...step, references: [...(steps.get(key)?.references ?? []), ...step.references] });
  }
  return [...steps.values()].sort((a, b) => a.line - b.line);
}

function StepView({ step, text }: { step: Step; text: string }) {
  const names = step.references.map((each) => spanAt(text, each));
  return (
    <div class="step">
      {step.label && <small>{step.label}</small>}
      <Code text={text} mark={spanOf(text, step.line, step.expression)} names={names} />
    </div>
  );
}
