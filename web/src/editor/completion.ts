/** Completes tables from the project, and columns from the tables that the text names. */
import type { Completion, CompletionSource } from "@codemirror/autocomplete";
import type { Entry } from "../data/types";
import { nameParts } from "../words";

const TABLE_AND_ALIAS = /\b(?:from|join)\s+([\w.]+)(?=\s+(?:as\s+)?(\w+)|)/gi;

export function projectCompletion(index: Entry[]): CompletionSource {
  const tables = index.filter((entry) => entry.materialized !== "exposure");
  const byName = new Map(
    tables.flatMap((entry) => [nameParts(entry.table)[1], entry.table].map((name) => [name.toLowerCase(), entry])),
  );
  const columnsOf = (entry: Entry): Completion[] =>
    entry.columns
      .filter((name) => name !== "*")
      .map((label) => {
        const apply = /^\w+$/.test(label) ? label : `"${label.replaceAll('"', '""')}"`;
        return { label, apply, detail: entry.table, type: "property", boost: 2 };
      });

  return (context) => {
    const typed = context.matchBefore(/[\w.]*/);
    if (!typed || (!typed.text && !context.explicit)) return null;
    const inScope = new Map<string, Entry>();
    for (const [, name = "", alias] of context.state.doc.toString().matchAll(TABLE_AND_ALIAS)) {
      const entry = byName.get(name.toLowerCase());
      for (const known of entry ? [name, nameParts(name)[1], alias ?? name] : [])
        inScope.set(known.toLowerCase(), entry as Entry);
    }
    const [qualifier, word] = nameParts(typed.text.toLowerCase());
    const isAfterFrom = /\b(from|join)\s+$/i.test(context.state.sliceDoc(Math.max(0, typed.from - 40), typed.from));
    const owner = inScope.get(qualifier);
    if (owner && !isAfterFrom) return { from: context.pos - word.length, options: columnsOf(owner), validFor: /^\w*$/ };
    const options =
      isAfterFrom || qualifier
        ? tables.map((entry) => ({ label: entry.table, detail: entry.materialized, type: "class", boost: 2 }))
        : [...new Set(inScope.values())].flatMap(columnsOf);
    return { from: typed.from, options };
  };
}
