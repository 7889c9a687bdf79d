/** A plan, in the order of what matters: what failed, what it did to the data, what changed, and the work. */
import type { ComponentChildren } from "preact";
import type { Atlas, Remark, Review } from "../data/types";
import { Remarks } from "../parts/States";
import { Affected } from "./Affected";
import type { Progress } from "./applying";
import { Changes, isOwn } from "./Changes";
import { DataDiffs } from "./DataDiffs";
import { Work } from "./Work";

interface Props {
  atlas: Atlas;
  review?: Review;
  remarks: Remark[];
  progress?: Progress;
  isBusy?: boolean;
  /** The heading. */
  children: ComponentChildren;
}

export function PlanSheet({ atlas, review, remarks, progress, isBusy, children }: Props) {
  const plan = review?.plan;
  const state = progress?.status?.state;
  const finished = plan?.planned.filter((model) => progress?.statuses.get(model.name)?.result).length;
  return (
    <div class="beside" aria-busy={isBusy}>
      <div class="sheet plan">
        {children}
        {state === "applying" && (
          <progress aria-label="Progress" max={plan?.planned.length || 1} value={finished ?? 0} />
        )}
        <Remarks remarks={remarks.filter((each) => each.severity === "error")} />
        {plan && (state === "applied" || state === "faulty") && (
          <DataDiffs environment={plan.environment} first={plan.changes.filter(isOwn).map((each) => each.model)} />
        )}
        {plan && <Changes plan={plan} />}
        <Remarks remarks={remarks.filter((each) => each.severity !== "error")} />
        {review && <Work review={review} progress={progress} />}
      </div>
      {plan && <Affected atlas={atlas} plan={plan} progress={progress} />}
    </div>
  );
}
