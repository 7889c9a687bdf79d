/** The environment in which pages plan, preview and read. It is in the address, and remembered across pages. */
import { useLayoutEffect, useState } from "preact/hooks";
import { useLast, useLoaded } from "../data/loading";
import { get } from "../data/server";
import type { Atlas } from "../data/types";
import { useRemembered } from "../remembered";
import { amend, go, link, type Page } from "../route";

export const PROD = "prod";
/** How long to wait for the rest of a name before the warehouse is asked. */
export const NAMING_PAUSE_MS = 250;

function useLastEnvironment({ overview }: Atlas) {
  // The server does not name its own while the page has no token.
  const environment = useLast(overview.environment) ?? PROD;
  // A server that was started for another environment begins with that one.
  return useRemembered(`environment.${overview.name}.${environment}`, environment);
}

/** The chosen environment's name. It is empty while the user has typed none. */
export function useEnvironment(atlas: Atlas, parameters: URLSearchParams): string {
  const last = useLastEnvironment(atlas);
  const given = parameters.get("env")?.trim().toLowerCase();
  useLayoutEffect(() => {
    if (given) last.set(given);
  }, [last, given]);
  return given ?? last.value;
}

export function EnvironmentBox({ atlas, page, parameters }: { atlas: Atlas; page: Page; parameters: URLSearchParams }) {
  const last = useLastEnvironment(atlas).value;
  const [isWanted, setWanted] = useState(false);
  const known = useLoaded(() => (isWanted ? get<string[]>("environments") : undefined), [isWanted]).value ?? [];
  // At each key, so that no button can act on the name that stood here before.
  const choose = (env: string) => (parameters.has("apply") ? go : amend)(link(page, { env, apply: null }, parameters));
  return (
    <label class="environment">
      Environment
      <input
        list="environments"
        spellcheck={false}
        value={parameters.get("env") ?? last}
        onFocus={() => setWanted(true)}
        onInput={(event) => choose(event.currentTarget.value)}
      />
      <datalist id="environments">
        {[...new Set([PROD, "dev", ...known])].map((name) => (
          <option key={name} value={name} />
        ))}
      </datalist>
    </label>
  );
}
