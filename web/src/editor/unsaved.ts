/** Edits that are not saved. The browser keeps them, so they outlive a reload, and all tabs share them. */
import type { Atlas, ModelFile } from "../data/types";
import { useRemembered } from "../remembered";

export interface Edit {
  /** The file that it was typed over. */
  opened: ModelFile;
  text: string;
}

export interface Unsaved {
  /** By path. */
  edits: Record<string, Edit>;
  /** As it is at this moment, which may be later than the last drawing. */
  latest(path: string): Edit | undefined;
  /** With no edit, or one that changes nothing, the file counts as saved. */
  keep(path: string, edit?: Edit): void;
}

/** Whether there are edits that the browser refused to store. */
let isAtRisk = false;

addEventListener("beforeunload", (event) => isAtRisk && event.preventDefault());

export function useUnsaved(atlas: Atlas): Unsaved {
  const store = useRemembered<Record<string, Edit>>(`unsaved.${atlas.overview.name}`, {}, true);
  return {
    edits: store.value,
    latest: (path) => store.value[path],
    keep(path, edit) {
      const { [path]: _, ...others } = store.value;
      const edits = edit && edit.text !== edit.opened.text ? { ...others, [path]: edit } : others;
      isAtRisk = !store.set(edits) && Object.keys(edits).length > 0;
    },
  };
}
