/** The choices for an edit whose file has changed or gone. Ctrl-Z takes back one that replaces the text. */
import { diffComm, merge } from "node-diff3";
import { useState } from "preact/hooks";
import { get } from "../data/server";
import type { Entry, ModelFile } from "../data/types";
import { DiffLines } from "../parts/DiffLines";
import { Remarks, remarksOf } from "../parts/States";
import { go, link } from "../route";
import { pathOf } from "./file";
import type { Edit, Unsaved } from "./unsaved";

interface Props {
  edit: Edit;
  onDisk: ModelFile;
  unsaved: Unsaved;
  models: Entry[];
}

const linesOf = (text: string) => text.split("\n");

export function Conflict(props: Props) {
  return (
    <div class="remark warning conflict" role="alert">
      {props.onDisk.digest === null ? <Gone {...props} /> : <Changed {...props} />}
    </div>
  );
}

function Changed({ edit, onDisk, unsaved }: Props) {
  const [before, theirs] = [linesOf(edit.opened.text), linesOf(onDisk.text)];
  const changes = diffComm(before, theirs).flatMap(({ buffer1 = [], buffer2 = [] }) => [
    ...buffer1.map((line) => `-${line}`),
    ...buffer2.map((line) => `+${line}`),
  ]);
  const merged = merge(linesOf(edit.text), before, theirs, { label: { a: "my edit", b: "on disk" } });
  const choice = (label: string, text: string) => (
    <button type="button" onClick={() => unsaved.keep(onDisk.path, { opened: onDisk, text })}>
      {label}
    </button>
  );
  return (
    <>
      This file changed on disk while you edited it:
      <DiffLines lines={changes} />
      <div class="pills">
        {choice(merged.conflict ? "Merge, and mark the clashes" : "Merge both", merged.result.join("\n"))}
        {choice("Keep only my edit", edit.text)}
        {choice("Drop my edit and load it", onDisk.text)}
      </div>
    </>
  );
}

function Gone({ edit, onDisk, unsaved, models }: Props) {
  const [failure, setFailure] = useState<unknown>();
  const move = async (event: Event) => {
    event.preventDefault();
    const path = pathOf(String(new FormData(event.currentTarget as HTMLFormElement).get("path")));
    if (unsaved.latest(path)) return setFailure(new Error(`${path} has an unsaved edit of its own`));
    try {
      const there = await get<ModelFile>("file", { path });
      // Over another text than the one that was edited, it is a conflict there.
      unsaved.keep(path, { opened: there.digest ? { ...edit.opened, path } : there, text: edit.text });
      unsaved.keep(onDisk.path);
      go(link("editor", { path }));
    } catch (refusal) {
      setFailure(refusal);
    }
  };
  return (
    <>
      This file was renamed or deleted while you edited it. Your text is still here.
      <form class="pills" onSubmit={move}>
        <input name="path" list="files" required aria-label="Its new path" placeholder="Its new path" />
        <datalist id="files">
          {models.map((entry) => (
            <option key={entry.table} value={entry.path ?? ""} />
          ))}
        </datalist>
        <button type="submit">Move my edit there</button>
        <button type="button" onClick={() => unsaved.keep(onDisk.path, { opened: onDisk, text: edit.text })}>
          Keep it here
        </button>
        <button type="button" onClick={() => unsaved.keep(onDisk.path)}>
          Drop my edit
        </button>
      </form>
      {failure !== undefined && <Remarks remarks={remarksOf(failure)} />}
    </>
  );
}
