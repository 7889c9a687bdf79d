/** All that a view needs is in the address, after the #, so that links work from a file too. */
import { useLayoutEffect, useState } from "preact/hooks";

export type Page = "lineage" | "catalog" | "editor" | "plan" | "playground";
export type Values = Record<string, string | readonly string[] | null | undefined>;

export interface Route {
  page: string;
  parameters: URLSearchParams;
}

function current(): Route {
  const [page = "", query = ""] = location.hash.replace(/^#\/?/, "").split(/\?(.*)/s);
  return { page, parameters: new URLSearchParams(query) };
}

/** `values` are set over `kept`; null removes one. */
export function link(page: Page, values: Values = {}, kept?: URLSearchParams): string {
  const parameters = new URLSearchParams(kept);
  for (const [key, value] of Object.entries(values)) {
    parameters.delete(key);
    for (const each of [value ?? []].flat()) parameters.append(key, each);
  }
  return `#/${page}${parameters.size ? `?${parameters}` : ""}`;
}

/** Tells the page at once, where the browser would do so only after the next event. */
export function go(address: string): void {
  if (address !== location.hash) history.pushState(null, "", address);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/** Like `go`, but Back does not stop at the address that was there. */
export function amend(address: string): void {
  history.replaceState(null, "", address);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

export function useRoute(): Route {
  const [route, setRoute] = useState(current);
  useLayoutEffect(() => {
    const follow = () => setRoute(current());
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return route;
}
