/** A file in the editor: what is typed, what it was typed over, and what the disk has now. */
import { useEffect, useRef, useState } from "preact/hooks";
import { get, send } from "../data/server";
import { type Atlas, Failure, type ModelFile } from "../data/types";
import { useUnsaved } from "./unsaved";

/** The disk is read again whenever the project has changed. */
export function useFile(path: string, atlas: Atlas) {
  const unsaved = useUnsaved(atlas);
  const [onDisk, setOnDisk] = useState<ModelFile>();
  const [failure, setFailure] = useState<unknown>();
  const looks = useRef(0);
  const isSaving = useRef(false);
  const edit = unsaved.edits[path];

  const look = async () => {
    const number = ++looks.current;
    const file = await get<ModelFile>("file", { path });
    if (number !== looks.current || isSaving.current) return;
    setOnDisk(file);
    setFailure(undefined);
    // It was saved after all, though the answer never came.
    if (unsaved.latest(path)?.text === file.text && file.digest) unsaved.keep(path);
  };
  useEffect(() => void look().catch(setFailure), [path, atlas]);

  const save = async () => {
    const sent = unsaved.latest(path);
    if (!sent || isSaving.current) return;
    setFailure(undefined);
    isSaving.current = true;
    try {
      const saved = await send<ModelFile>("file", { ...sent.opened, text: sent.text }, "PUT").finally(() => {
        isSaving.current = false;
        looks.current++;
      });
      setOnDisk(saved);
      unsaved.keep(path, { opened: saved, text: (unsaved.latest(path) ?? sent.opened).text });
    } catch (refusal) {
      if (refusal instanceof Failure && refusal.status === 409) await look().catch(setFailure);
      else setFailure(refusal);
    }
  };
  const opened = edit?.opened ?? onDisk;
  return {
    text: edit?.text ?? onDisk?.text,
    failure,
    state: edit ? "unsaved" : onDisk?.digest === null ? "no such file" : "saved",
    conflict: edit && onDisk && onDisk.digest !== edit.opened.digest ? { edit, onDisk } : undefined,
    type: (text: string) => opened && unsaved.keep(path, { opened, text }),
    save,
  };
}

/** The file for what was typed as a new model: `schema.name`, or a path with or without `models/` and an ending. */
export function pathOf(typed: string): string {
  const [, stem = "", ending = ".sql"] = /^(.*?)(\.sql|\.py)?$/is.exec(typed.trim().replaceAll("\\", "/")) ?? [];
  const inside = stem.includes("/") ? stem.replace(/^(\.?\/)?(models\/)?/, "") : stem.replaceAll(".", "/");
  return `models/${inside}${ending}`;
}
