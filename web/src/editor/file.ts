/** A file in the editor: what is typed, what it was typed over, and what the disk has now. */
import { useEffect, useState } from "preact/hooks";
import { get, send } from "../data/server";
import { Failure, type ModelFile } from "../data/types";

interface Edit {
  opened: ModelFile;
  text: string;
}

/** Edits outlive a visit to another page. */
const unsaved = new Map<string, Edit>();

addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());

/** The disk is read again whenever `revision` changes. */
export function useFile(path: string, revision: unknown) {
  const [edit, setEdit] = useState(unsaved.get(path));
  const [onDisk, setOnDisk] = useState<ModelFile>();
  const [failure, setFailure] = useState<unknown>();

  const keep = (next: Edit) => {
    if (next.text === next.opened.text) unsaved.delete(path);
    else unsaved.set(path, next);
    setEdit(next);
  };
  const look = async () => {
    const file = await get<ModelFile>("file", { path });
    setOnDisk(file);
    if (!unsaved.has(path)) keep({ opened: file, text: file.text });
  };
  useEffect(() => void look().catch(setFailure), [path, revision]);

  const save = async () => {
    const sent = unsaved.get(path);
    if (!sent) return;
    setFailure(undefined);
    try {
      const saved = await send<ModelFile>("file", { ...sent.opened, text: sent.text }, "PUT");
      setOnDisk(saved);
      keep({ opened: saved, text: unsaved.get(path)?.text ?? sent.text });
    } catch (refusal) {
      if (refusal instanceof Failure && refusal.status === 409) await look().catch(setFailure);
      else setFailure(refusal);
    }
  };
  return {
    text: edit?.text,
    failure,
    isUnsaved: edit !== undefined && edit.text !== edit.opened.text,
    hasConflict: edit !== undefined && onDisk !== undefined && onDisk.digest !== edit.opened.digest,
    type: (text: string) => edit && keep({ ...edit, text }),
    reload: () => onDisk && keep({ opened: onDisk, text: onDisk.text }),
    save,
  };
}
