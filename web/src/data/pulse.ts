/** Asks the server each second what is new. */
import { useEffect, useRef, useState } from "preact/hooks";
import { get } from "./server";
import type { ApplyStatus } from "./types";

const POLL_MS = 1000;

interface Answer {
  revision: number;
  token: boolean;
  applies: ApplyStatus[];
}

export interface Pulse {
  /** Counts the times that the project was compiled again, an apply ended or the server came back. */
  changes: number;
  isLost: boolean;
  /** Whether the server takes this page's token. Undefined until it has answered. */
  token?: boolean;
  applies: ApplyStatus[];
}

/** `saw` takes the revision that the page has loaded, so that it is not counted as a change. */
export function usePulse(isLive: boolean): Pulse & { saw(revision?: number): void } {
  const [pulse, setPulse] = useState<Pulse>({ changes: 0, isLost: false, applies: [] });
  const seen = useRef<number | undefined>(undefined);
  useEffect(() => {
    if (!isLive) return;
    let timer: number;
    const take = (answer?: Answer) => {
      const isNew = answer !== undefined && answer.revision !== seen.current;
      seen.current = answer?.revision;
      setPulse((old) => {
        if (!answer) return old.isLost ? old : { ...old, isLost: true };
        const { token, applies } = answer;
        const isOver = (all: ApplyStatus[], id: string) =>
          all.some((each) => each.id === id && each.state !== "applying");
        const hasEnded = applies.some(({ id }) => isOver(applies, id) && !isOver(old.applies, id));
        const changes = old.changes + Number(isNew || hasEnded || token !== (old.token ?? token));
        const next = { changes, isLost: false, applies, token };
        return JSON.stringify(next) === JSON.stringify(old) ? old : next;
      });
    };
    const poll = async () => {
      if (!document.hidden) take(await get<Answer>("pulse").catch(() => undefined));
      timer = setTimeout(poll, POLL_MS);
    };
    timer = setTimeout(poll, POLL_MS);
    return () => clearTimeout(timer);
  }, [isLive]);
  return { ...pulse, saw: (revision) => Object.assign(seen, { current: revision }) };
}
