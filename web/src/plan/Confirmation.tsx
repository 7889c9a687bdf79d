import { useLayoutEffect, useRef } from "preact/hooks";
import type { Atlas, Plan } from "../data/types";
import { useUnsaved } from "../editor/unsaved";
import { Remarks } from "../parts/States";
import { counted } from "../words";

/** Asks before a plan is applied where others read. Enter and Escape both decline. */
export function Confirmation({ atlas, plan, onAnswer }: { atlas: Atlas; plan: Plan; onAnswer(yes: boolean): void }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const unsaved = Object.keys(useUnsaved(atlas).edits).length;
  useLayoutEffect(() => dialog.current?.showModal(), []);
  const losses = plan.changes.flatMap(({ model, destructive }) => destructive.map((loss) => `${model} ${loss}`));
  const built = plan.planned.filter((each) => each.action === "build").length;
  return (
    <dialog ref={dialog} aria-labelledby="question" onClose={() => onAnswer(false)}>
      <h2 id="question">Apply to {plan.environment}?</h2>
      <p>
        {`This publishes ${counted(plan.changes.length, "change")} of ${atlas.overview.name} to all who read `}
        <b>{plan.environment}</b>
        {built ? `, and builds ${counted(built, "model")}.` : "."}
        {unsaved > 0 && ` It leaves out ${counted(unsaved, "unsaved file")}.`}
      </p>
      <Remarks remarks={losses.map((message) => ({ message, severity: "error" }))} />
      <footer class="pills">
        <button type="button" autofocus onClick={() => onAnswer(false)}>
          Cancel
        </button>
        <button type="button" class="primary" onClick={() => onAnswer(true)}>
          Yes, apply to {plan.environment}
        </button>
      </footer>
    </dialog>
  );
}
