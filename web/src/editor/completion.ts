/** Asks the server what fits at the cursor. */
import type { CompletionSource } from "@codemirror/autocomplete";
import { send } from "../data/server";

interface Completions {
  start: number;
  items: { label: string; kind: string; detail: string; text: string }[];
  is_whole: boolean;
}

export function completionFor(path: string): CompletionSource {
  return async (context) => {
    if (!context.explicit && !context.matchBefore(/[\p{L}\p{N}_.$]/u)) return null;
    // The server counts code points.
    const before = [...context.state.sliceDoc(0, context.pos)];
    const cursor = { path, text: context.state.doc.toString(), offset: before.length };
    const found = await send<Completions>("draft/completions", cursor).catch(() => undefined);
    if (!found?.items.length) return null;
    return {
      from: before.slice(0, found.start).join("").length,
      options: found.items.map(({ label, detail, text }) => ({ label, detail, apply: text })),
      validFor: found.is_whole ? /^[\p{L}\p{N}_$]*$/u : undefined,
    };
  };
}
