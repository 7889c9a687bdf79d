import { useLoaded } from "../data/loading";
import { send } from "../data/server";
import type { Preview } from "../data/types";
import { IconButton } from "../parts/Icon";
import { Rows } from "../parts/Rows";
import { Loaded } from "../parts/States";

/** The open file's text, and that of the other unsaved files by path. */
export interface Overlay {
  path: string;
  text: string;
  others: Record<string, string>;
}

interface Props {
  asked: { overlay: Overlay; environment: string };
  /** Whether a text or the environment has changed since. */
  isOutdated: boolean;
  onClose(): void;
}

export function PreviewPane({ asked, isOutdated, onClose }: Props) {
  const { overlay, environment } = asked;
  const preview = useLoaded(() => send<Preview>("draft/rows", { ...overlay, environment }), [asked]);
  return (
    <section class={`results ${isOutdated ? "outdated" : ""}`} aria-label="Preview" aria-busy={preview.busy}>
      <header class="pills">
        <b>Preview in {environment}</b>
        {isOutdated && <span class="pill warning">out of date: preview again</span>}
        <span class="spacer" />
        <IconButton shape="close" label="Close the preview" onClick={onClose} />
      </header>
      <Loaded state={preview.busy ? { busy: true } : preview} doing="Running">
        {(value) => <Rows preview={value} />}
      </Loaded>
    </section>
  );
}
