/** The routes under /api/app. */
import { recall, remember } from "../remembered";
import { type Atlas, type Card, type Entry, Failure, type Overview } from "./types";

const MOST_CARDS = 500;

let token = recall("token");

/** Keep the start-up link's token, and take it out of the address so that a copied link does not pass it on. */
export function takeToken(): void {
  const given = new URLSearchParams(location.search).get("token");
  if (given === null) return;
  token = given;
  remember("token", given);
  history.replaceState(null, "", location.pathname + location.hash);
}

async function request(method: string, route: string, body?: unknown): Promise<Response> {
  const headers = { "content-type": "application/json", ...(token ? { authorization: `Bearer ${token}` } : {}) };
  const response = await fetch(`api/app/${route}`, { method, headers, body: JSON.stringify(body) }).catch(() => {
    const hint = "start `headwater serve` again, and open its link";
    throw new Failure([{ message: "the server does not answer", hint, severity: "error" }]);
  });
  if (!response.ok) throw new Failure((await response.json()).errors, response.status);
  return response;
}

export async function get<Answer>(route: string, parameters: Record<string, string> = {}): Promise<Answer> {
  return (await request("GET", `${route}?${new URLSearchParams(parameters)}`)).json();
}

export async function send<Answer>(route: string, body: unknown, method = "POST"): Promise<Answer> {
  return (await request(method, route, body)).json();
}

/** An answer that comes as lines of JSON. */
export async function* follow<Line>(route: string, body: unknown): AsyncGenerator<Line> {
  const reader = (await request("POST", route, body)).body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let chunk = await reader?.read(); chunk && !chunk.done; chunk = await reader?.read()) {
    const lines = (unfinished + chunk.value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const line of lines) yield JSON.parse(line);
  }
}

export async function serverAtlas(): Promise<Atlas> {
  const known = new Map<string, Card>();
  let index: Promise<Entry[]> | undefined;
  return {
    overview: await get<Overview>("overview"),
    async cards(tables) {
      const wanted = tables.filter((table) => !known.has(table));
      for (let start = 0; start < wanted.length; start += MOST_CARDS) {
        const cards = await send<Card[]>("cards", { tables: wanted.slice(start, start + MOST_CARDS) });
        for (const card of cards) known.set(card.table, card);
      }
      return tables.flatMap((table) => known.get(table) ?? []);
    },
    index() {
      index ??= get<Entry[]>("index");
      return index;
    },
    page: (table) => get("page", { table }),
    tagged: (tag) => get("tagged", { tag }),
  };
}
