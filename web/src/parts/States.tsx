/** Waiting, nothing to show, and failure. */
import type { ComponentChildren } from "preact";
import type { Loading } from "../data/loading";
import { Failure, type Remark } from "../data/types";

export function Empty({ title, children }: { title: string; children?: ComponentChildren }) {
  return (
    <div class="empty">
      <strong>{title}</strong>
      <p>{children}</p>
    </div>
  );
}

export function remarksOf(failure: unknown): Remark[] {
  if (failure instanceof Failure) return failure.errors;
  return [{ message: failure instanceof Error ? failure.message : String(failure), severity: "error" }];
}

/** The server's messages set names in backticks. */
export function withCode(text: string) {
  return text.split(/`([^`]*)`/).map((part, at) => (at % 2 ? <code key={at}>{part}</code> : part));
}

export function Remarks({ remarks }: { remarks: Remark[] }) {
  if (!remarks.length) return null;
  return (
    <div class="remarks" role="alert">
      {remarks.map((remark, at) => (
        <div key={at} class={`remark ${remark.severity}`}>
          <span>{withCode(remark.message)}</span>
          <small>
            {withCode(
              [[remark.path, remark.line && `line ${remark.line}`].filter(Boolean).join(", "), remark.hint]
                .filter(Boolean)
                .join(" · "),
            )}
          </small>
        </div>
      ))}
    </div>
  );
}

interface LoadedProps<Value> {
  state: Loading<Value | undefined>;
  doing?: string;
  children(value: Value): ComponentChildren;
}

export function Loaded<Value>({ state, doing = "Loading", children }: LoadedProps<Value>) {
  if (state.failure !== undefined) return <Remarks remarks={remarksOf(state.failure)} />;
  if (state.value !== undefined) return <>{children(state.value)}</>;
  return state.busy ? <output class="empty waiting">{doing}…</output> : null;
}
