import type { ModelResult, Remark, Review, RunEvent } from "../data/types";

/** A plan that is being applied, as its events have told it so far. */
export interface Progress {
  review: Review;
  statuses: Map<string, { status: string; note?: string; result?: ModelResult }>;
  remarks: Remark[];
  outcome?: "applied" | "failed";
}

export function advanced(progress: Progress, event: RunEvent): Progress {
  const { statuses } = progress;
  switch (event.event) {
    case "RunStarted":
      return progress;
    case "ModelStarted":
      statuses.set(event.name, { status: "building" });
      return { ...progress };
    case "BatchWritten":
      statuses.set(event.name, { status: "building", note: `batch ${event.done} of ${event.total}` });
      return { ...progress };
    case "ModelFinished":
      statuses.set(event.result.name, { status: event.result.status, result: event.result });
      return { ...progress };
    case "Notice":
      return { ...progress, remarks: [...progress.remarks, event.problem] };
    case "Review":
      for (const result of event.plan.models) statuses.set(result.name, { status: result.status, result });
      return { ...progress, remarks: event.problems, outcome: event.plan.ok ? "applied" : "failed" };
    case "Failure":
      return { ...progress, remarks: event.errors, outcome: "failed" };
  }
}
