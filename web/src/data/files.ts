/** A static site's data: scripts, each of which hands its document to `headwaterData`. */
import { select } from "./selectors";
import type { Atlas, Card, Entry, FieldPath, Overview, Page, Quote, Tagged } from "./types";

export const IS_STATIC = document.documentElement.dataset.site === "static";

const documents = new Map<string, Promise<unknown>>();
const arrivals = new Map<string, (document: unknown) => void>();

function load<Document>(name: string): Promise<Document> {
  if (!documents.has(name)) {
    const loading = new Promise((resolve, reject) => {
      arrivals.set(name, resolve);
      const src = `data/${name}.js`;
      const onerror = () => reject(new Error(`${src} is missing from this site`));
      document.head.append(Object.assign(document.createElement("script"), { src, onerror }));
    });
    documents.set(name, loading);
  }
  return documents.get(name) as Promise<Document>;
}

/** As `_shard_of` in src/headwater/server/site.py. */
function shardOf(table: string, shards: number): number {
  return new TextEncoder().encode(table).reduce((number, byte) => (number * 31 + byte) % 1_000_003, 0) % shards;
}

export async function filesAtlas(): Promise<Atlas> {
  Object.assign(window, { headwaterData: (name: string, document: unknown) => arrivals.get(name)?.(document) });
  const overview = await load<Overview & { shards: number }>("overview");
  const find = async (table: string) => {
    const shard = await load<{ card: Card; page: Page; quotes: Quote[]; field_paths: [string, FieldPath][] }[]>(
      `tables-${shardOf(table, overview.shards)}`,
    );
    return shard.find((each) => each.card.table === table);
  };
  return {
    overview,
    cards: async (tables) => (await Promise.all(tables.map(find))).flatMap((found) => found?.card ?? []),
    index: () => load<Entry[]>("index"),
    page: async (table) => (await find(table))?.page,
    quotes: async (table) => (await find(table))?.quotes ?? [],
    fieldPath: async (table, column) => new Map((await find(table))?.field_paths).get(column),
    async tagged(tag) {
      const known = new Map(Object.entries(await load<Record<string, Tagged>>("tagged")));
      return known.get(tag.toLowerCase()) ?? { carried: [], masked: [], shaped: [] };
    },
    selected: async (selectors) => select(await load<Entry[]>("index"), selectors),
  };
}
