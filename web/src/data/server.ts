/** The routes under /api/app. */
import { recall, remember } from "../remembered";
import { type Atlas, type Card, type Entry, Failure, type Overview, type Quote } from "./types";

const MOST_CARDS = 500;

let ownToken: string | null = null;

export function keepToken(token: string): void {
  ownToken = token;
  remember("token", token);
}

/** Keep the start-up link's token, and take it out of the address so that a copied link does not pass it on. */
export function takeToken(): void {
  const given = new URLSearchParams(location.search).get("token");
  if (given === null) return;
  keepToken(given);
  history.replaceState(null, "", location.pathname + location.hash);
}

async function request<Answer>(method: string, route: string, body?: unknown): Promise<Answer> {
  // Read each time: another tab may have opened the link of a server that was started anew.
  const token = recall("token") ?? ownToken;
  const headers = { "content-type": "application/json", ...(token ? { authorization: `Bearer ${token}` } : {}) };
  const unanswered = () => {
    const hint = "if it has stopped, start `headwater serve` again";
    throw new Failure([{ message: "the server does not answer", hint, severity: "error" }]);
  };
  const response = await fetch(`api/app/${route}`, { method, headers, body: JSON.stringify(body) }).catch(unanswered);
  // What is not JSON was cut short, or comes from a proxy.
  const answer = await response.json().catch(unanswered);
  if (!response.ok) throw new Failure(answer.errors ?? unanswered(), response.status);
  return answer;
}

export function get<Answer>(route: string, parameters: Record<string, string | number> = {}): Promise<Answer> {
  return request("GET", `${route}?${new URLSearchParams(parameters as Record<string, string>)}`);
}

export function send<Answer>(route: string, body: unknown, method = "POST"): Promise<Answer> {
  return request(method, route, body);
}

export async function serverAtlas(): Promise<Atlas> {
  const known = new Map<string, Card>();
  const quoted = new Map<string, Promise<Quote[]>>();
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
    quotes(table) {
      if (!quoted.has(table)) quoted.set(table, get("quotes", { table }));
      return quoted.get(table) as Promise<Quote[]>;
    },
    fieldPath: (table, column) => get("fields", { table, column }),
    tagged: (tag) => get("tagged", { tag }),
    selected: (select) => get("selected", { select }),
  };
}
