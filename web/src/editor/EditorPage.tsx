import { useLayoutEffect } from "preact/hooks";
import { useLast, useLoaded } from "../data/loading";
import type { Entry, PageProps } from "../data/types";
import { Name } from "../parts/Name";
import { Empty, Loaded } from "../parts/States";
import { TableList } from "../parts/TableList";
import { amend, go, link } from "../route";
import { isEditable } from "../words";
import { pathOf } from "./file";
import { useUnsaved } from "./unsaved";
import { Workbench } from "./Workbench";

export function EditorPage(props: PageProps) {
  const index = useLoaded(() => props.atlas.index(), [props.atlas]);
  // Once there is a list the editor stays, even if the server goes.
  const entries = useLast(index.value);
  return (
    <Loaded state={entries ? { value: entries, busy: false } : index}>
      {(entries) => <Files {...props} models={entries.filter((entry) => isEditable(entry.path))} />}
    </Loaded>
  );
}

function Files({ atlas, parameters, models }: PageProps & { models: Entry[] }) {
  const { edits } = useUnsaved(atlas);
  const path = parameters.get("path") ?? models.find((entry) => entry.table === parameters.get("table"))?.path;
  const table = models.find((entry) => entry.path === path)?.table;
  // The address holds the path, so that the file stays open when its model is renamed or gone.
  useLayoutEffect(() => {
    if (path) amend(link("editor", { path, table }, parameters));
  }, [path, table, parameters.has("path")]);
  const create = (event: Event) => {
    event.preventDefault();
    const form = event.currentTarget as HTMLFormElement;
    go(link("editor", { path: pathOf(String(new FormData(form).get("name"))) }));
    form.reset();
  };
  return (
    <div class="beside">
      <TableList
        entries={models}
        page="editor"
        current={table}
        markOf={(entry) => (entry.path ?? "") in edits && "unsaved"}
      >
        {Object.keys(edits).length > 0 && (
          <section class="listed" aria-label="Unsaved">
            <h2>Unsaved</h2>
            {Object.keys(edits).map((each) => (
              <a key={each} href={link("editor", { path: each })}>
                <span class="label">
                  <Name text={each.replace(/^models\//, "")} />
                </span>
              </a>
            ))}
          </section>
        )}
        <form onSubmit={create}>
          <input name="name" required aria-label="New model" placeholder="New: schema.name, or a path" />
        </form>
      </TableList>
      {path ? (
        <Workbench key={path} {...{ atlas, parameters, models, path }} />
      ) : (
        <Empty title="Choose a model to edit">
          Errors and lineage follow as you type. Nothing is written until you save.
        </Empty>
      )}
    </div>
  );
}
