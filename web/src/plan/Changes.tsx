import type { Change, Plan } from "../data/types";
import { DiffLines } from "../parts/DiffLines";
import { useFirst } from "../parts/first";
import { Name } from "../parts/Name";
import { Remarks } from "../parts/States";

const AT_FIRST = 10;
const MOST_COLUMNS = 12;
const ORDER = ["modified", "removed", "added", "indirect"];

/** Whether the model's own file changed. */
export function isOwn(change: Change): boolean {
  return change.change !== "indirect";
}

/** What would lose data comes first, then the edits, and last what they reach. */
export function Changes({ plan }: { plan: Plan }) {
  const rank = (change: Change) => (change.destructive.length ? -1 : ORDER.indexOf(change.change));
  const sorted = plan.changes.toSorted((a, b) => rank(a) - rank(b));
  const leading = sorted.filter((change) => rank(change) <= ORDER.indexOf("removed")).length;
  const [changes, more] = useFirst(sorted, Math.min(Math.max(leading, AT_FIRST), 100));
  const exposures = Object.entries(plan.exposures).map(([name, reads]) => ({
    message: `The exposure ${name} reads ${reads.join(", ")}.`,
    severity: "warning",
  }));
  return (
    <section aria-label="Changes">
      {changes.map((change) => (
        <ChangeView key={change.model} change={change} />
      ))}
      {more}
      <Remarks remarks={exposures} />
    </section>
  );
}

function few(names: string[]): string {
  const left = names.length - MOST_COLUMNS;
  return names.slice(0, MOST_COLUMNS).join(", ") + (left > 0 ? ` and ${left} more` : "");
}

function Columns({ kind, names }: { kind: string; names: string[] }) {
  if (!names.length) return null;
  return (
    <div class="pills">
      <small>Columns {kind}</small>
      {names.slice(0, MOST_COLUMNS).map((name) => (
        <code key={name} class={kind}>
          {name}
        </code>
      ))}
      {names.length > MOST_COLUMNS && <small>and {names.length - MOST_COLUMNS} more</small>}
    </div>
  );
}

function ChangeView({ change }: { change: Change }) {
  const kinds = change.change === "added" ? [] : (["added", "removed", "changed"] as const);
  const said = (severity: string, messages: string[]) => messages.map((message) => ({ message, severity }));
  const remarks = [
    ...said(
      "error",
      change.destructive.map((loss) => `Destructive: it ${loss}.`),
    ),
    ...said(
      "warning",
      change.types.map((type) => `Type: ${type.column} goes from ${type.old} to ${type.new}.`),
    ),
    ...said(
      "warning",
      change.access.map((line) => `Access: ${line}`),
    ),
  ];
  return (
    <article class="change">
      <div class="pills">
        <h3>
          <Name text={change.model} />
        </h3>
        <span class="pill">{change.change}</span>
        <span class={`pill ${change.category}`}>{change.category.replace("_", " ")}</span>
      </div>
      {kinds.map((kind) => (
        <Columns key={kind} kind={kind} names={change.columns[kind]} />
      ))}
      {change.through.length > 0 && <small>Through {few(change.through)}</small>}
      <Remarks remarks={remarks} />
      {change.diff && <DiffLines lines={change.diff.split("\n").slice(2)} />}
    </article>
  );
}
