/** What a plan builds, and how. What it only reuses is folded away. */
import type { Plan, Review } from "../data/types";
import { useFirst } from "../parts/first";
import { Name } from "../parts/Name";
import { counted, duration, refreshOf } from "../words";
import type { Progress } from "./applying";

const AT_FIRST = 60;
const ORDER = ["skipped", "building", "failed"];

interface Props {
  review: Review;
  progress?: Progress;
}

export function Work({ review, progress }: Props) {
  const { planned, spared } = review.plan;
  const rank = (name: string) => ORDER.indexOf(progress?.statuses.get(name)?.status ?? "");
  const isReused = (model: Plan["planned"][0]) =>
    model.action === "reuse" && rank(model.name) < ORDER.indexOf("failed");
  const built = planned.filter((model) => !isReused(model)).sort((a, b) => rank(b.name) - rank(a.name));
  const reused = planned.filter(isReused);
  return (
    <section aria-label="Work">
      {built.length > 0 && <h2>Work</h2>}
      <Models {...{ review, progress }} models={built} />
      {reused.length > 0 && (
        <details>
          <summary>{counted(reused.length, "model")} reused, with nothing to build</summary>
          <Models {...{ review, progress }} models={reused} />
        </details>
      )}
      {spared.length > 0 && (
        <details>
          <summary>{counted(spared.length, "table")} downstream spared, as they use nothing that changed</summary>
          <p class="quiet">{spared.join(", ")}</p>
        </details>
      )}
    </section>
  );
}

function Models({ review, progress, models }: Props & { models: Plan["planned"] }) {
  const [shown, more] = useFirst(models, AT_FIRST);
  return (
    <>
      <table>
        <tbody>
          {shown.map(({ name, materialized, action, reason, intervals }) => {
            const { status = action, note, result } = progress?.statuses.get(name) ?? {};
            const spans = intervals.map((span) => span.map((time) => time.slice(0, 16).replace("T", " ")).join(" to "));
            const how = action === "reuse" ? [] : [(result && refreshOf(result)) ?? review.writes[name], ...spans];
            const why = result?.status === "skipped" ? result.reason : reason;
            return (
              <tr key={name}>
                <td>
                  <span class={`pill ${status}`}>{status}</span>
                </td>
                <td class="wide">
                  <Name text={name} />
                  <small>{note ?? [materialized.replace("_", " "), ...how, why].filter(Boolean).join(" · ")}</small>
                </td>
                <td class="number">
                  {typeof result?.rows === "number" && counted(result.rows, "row")}
                  <small>{result && duration(result.seconds)}</small>
                </td>
              </tr>
            );
          })}
        </tbody>
      </table>
      {more}
    </>
  );
}
