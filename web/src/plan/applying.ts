/** Watches an apply. It runs on the server, so a page that lost it, or never began it, catches up from its events. */
import { useLayoutEffect, useState } from "preact/hooks";
import { get } from "../data/server";
import type { ApplyStatus, ModelResult, Remark, Review, RunEvent } from "../data/types";

const POLL_MS = 400;

export interface Progress {
  /** Undefined until the server has answered. */
  status?: ApplyStatus;
  review?: Review;
  statuses: Map<string, { status: string; note?: string; result?: ModelResult }>;
  remarks: Remark[];
  /** Why the last question about it got no answer. */
  failure?: unknown;
}

export function outcomeOf({ state, environment }: ApplyStatus): string {
  return {
    applying: `Applying to ${environment}…`,
    applied: `Applied to ${environment}`,
    faulty: `Applied to ${environment}, with errors`,
    refused: `Not applied to ${environment}`,
    stopped: `The apply to ${environment} broke off`,
  }[state];
}

function take(progress: Progress, event: RunEvent): void {
  const { statuses } = progress;
  const finish = (result: ModelResult) => statuses.set(result.name, { status: result.status, result });
  if (event.event === "Begun") Object.assign(progress, { review: event.review, remarks: event.review.problems });
  else if (event.event === "ModelStarted") statuses.set(event.name, { status: "building" });
  else if (event.event === "BatchWritten") {
    statuses.set(event.name, { status: "building", note: `batch ${event.done} of ${event.total}` });
  } else if (event.event === "ModelFinished") finish(event.result);
  else if (event.event === "Warned") progress.remarks = [...progress.remarks, event.remark];
  else if (event.event === "Failure") progress.remarks = event.errors;
  else if (event.event === "Review") {
    event.plan.models.forEach(finish);
    progress.remarks = event.problems;
  }
}

export function useApply(id: string): Progress {
  const [shown, setShown] = useState<Progress>({ statuses: new Map(), remarks: [] });
  useLayoutEffect(() => {
    const progress: Progress = { statuses: new Map(), remarks: [] };
    let [after, timer, isWanted] = [0, 0, true];
    const poll = async () => {
      try {
        const { status, events } = await get<{ status: ApplyStatus; events: RunEvent[] }>("apply", { id, after });
        for (const event of events) take(progress, event);
        after += events.length;
        Object.assign(progress, { status, failure: undefined });
      } catch (failure) {
        progress.failure = failure;
      }
      if (!isWanted) return;
      setShown({ ...progress });
      if ((progress.status?.state ?? "applying") === "applying") timer = setTimeout(poll, POLL_MS);
    };
    poll();
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, [id]);
  return shown;
}
