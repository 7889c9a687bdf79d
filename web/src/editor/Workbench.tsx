/** One model's text, beside its lineage and above its rows. */
import { useEffect, useMemo, useRef, useState } from "preact/hooks";
import { useLast, useLoaded } from "../data/loading";
import { send } from "../data/server";
import type { Atlas, Draft, Entry } from "../data/types";
import { OneHop } from "../graph/OneHop";
import { EnvironmentBox, useEnvironment } from "../parts/Environment";
import { Name } from "../parts/Name";
import { Empty, Remarks, remarksOf } from "../parts/States";
import { CodeEditor } from "./CodeEditor";
import { Conflict } from "./Conflict";
import { completionFor } from "./completion";
import { useFile } from "./file";
import { type Overlay, PreviewPane } from "./PreviewPane";
import { useUnsaved } from "./unsaved";

const TYPING_PAUSE_MS = 200;

interface Props {
  atlas: Atlas;
  parameters: URLSearchParams;
  models: Entry[];
  path: string;
}

export function Workbench({ atlas, parameters, models, path }: Props) {
  const file = useFile(path, atlas);
  const unsaved = useUnsaved(atlas);
  const environment = useEnvironment(atlas, parameters);
  const [column, setColumn] = useState<string | null>(null);
  const [previewed, setPreviewed] = useState<{ overlay: Overlay; environment: string }>();
  const { text } = file;
  // An edit whose file is gone would bring the model back.
  const others = Object.entries(unsaved.edits)
    .filter(([other, { opened }]) => other !== path && (!opened.digest || models.some((each) => each.path === other)))
    .map(([other, edit]) => [other, edit.text]);
  const overlay: Overlay = useMemo(
    () => ({ path, text: text ?? "", others: Object.fromEntries(others) }),
    [text, JSON.stringify(others)],
  );
  const draft = useLoaded(() => (text ? send<Draft>("draft", overlay) : undefined), [overlay, atlas], TYPING_PAUSE_MS);
  // The graph stays as it last was while the text has errors.
  const graph = useLast(draft.value?.card && draft.value);
  const problems = draft.value?.problems;
  const own = useMemo(() => problems?.filter((problem) => problem.path === path), [problems, path]);
  const failure = file.failure ?? draft.failure;
  const run = () => setPreviewed({ overlay, environment });
  useShortcuts({ s: file.save, Enter: run });
  return (
    <div class="workbench">
      <div class="toolbar">
        <b class="path">
          <Name text={path} />
        </b>
        <output class={`pill ${file.state === "saved" ? "" : "warning"}`}>{file.state}</output>
        <span class="spacer" />
        <EnvironmentBox atlas={atlas} page="editor" parameters={parameters} />
        <button type="button" title="Ctrl-Enter" onClick={run}>
          Preview
        </button>
        <button
          type="button"
          class="primary"
          title="Ctrl-S"
          disabled={file.state !== "unsaved" || file.conflict !== undefined}
          onClick={file.save}
        >
          Save
        </button>
      </div>
      <div class="writing">
        {file.conflict && <Conflict {...file.conflict} unsaved={unsaved} models={models} />}
        {text !== undefined && (
          <CodeEditor
            label="Model"
            name={path}
            text={text}
            hint="select …"
            onChange={file.type}
            remarks={own}
            complete={completionFor(path)}
          />
        )}
        <Remarks remarks={[...(failure === undefined ? [] : remarksOf(failure)), ...(problems ?? [])]} />
      </div>
      {graph?.card ? (
        <OneHop card={graph.card} parents={graph.parents} column={column} onColumn={setColumn} />
      ) : (
        <Empty title="No lineage yet">It appears as soon as the model compiles.</Empty>
      )}
      {previewed && (
        <PreviewPane
          asked={previewed}
          isOutdated={previewed.overlay !== overlay || previewed.environment !== environment}
          onClose={() => setPreviewed(undefined)}
        />
      )}
    </div>
  );
}

/** Keys that go with Ctrl or Cmd, wherever on the page the focus is. */
function useShortcuts(actions: Record<string, () => void>): void {
  const latest = useRef(actions);
  latest.current = actions;
  useEffect(() => {
    const onKeyDown = (event: KeyboardEvent) => {
      const action = latest.current[event.key.length > 1 ? event.key : event.key.toLowerCase()];
      if (!action || !(event.ctrlKey || event.metaKey) || event.altKey) return;
      event.preventDefault();
      event.stopPropagation();
      action();
    };
    addEventListener("keydown", onKeyDown, true);
    return () => removeEventListener("keydown", onKeyDown, true);
  }, []);
}
