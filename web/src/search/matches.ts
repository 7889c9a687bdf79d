import type { End, Entry } from "../data/types";
import { fullName } from "../words";

export interface Match extends End {
  materialized: string;
  /** Its tags and description, if a word is only there. */
  found?: string;
}

/** All that have every word: exact names first, then tables, then columns, then those found by a tag or a description. */
export function matches(index: Entry[], query: string): Match[] {
  const whole = query.trim().toLowerCase();
  const words = whole.split(/\s+/);
  const ranks: Match[][] = [[], [], [], [], []];
  for (const entry of whole ? index : []) {
    const { table, materialized } = entry;
    const notes = new Map(entry.notes.map((note) => [note.column, note]));
    for (const column of [null, ...entry.columns]) {
      const name = fullName(table, column).toLowerCase();
      const missing = words.filter((word) => !name.includes(word));
      const kind = Number(column !== null);
      if (!missing.length) {
        ranks[name === whole || name.endsWith(`.${whole}`) ? 0 : 1 + kind]?.push({ table, column, materialized });
        continue;
      }
      const note = column === null ? entry : notes.get(column);
      const found = note && [...note.tags.map((tag) => `tag:${tag}`), note.description].filter(Boolean).join(" · ");
      const text = found?.toLowerCase();
      if (text && missing.every((word) => text.includes(word))) {
        ranks[3 + kind]?.push({ table, column, materialized, found });
      }
    }
  }
  return ranks.flat();
}
