/** What the warehouse remembers of a table. */
import type { Activity, Page } from "../data/types";
import { withCode } from "../parts/States";
import { counted, duration, moment, refreshOf } from "../words";

export function Status({ activity }: { activity: Activity }) {
  const { exists, is_borrowed, environment, built_at, rows, freshness, failed } = activity;
  const age = freshness?.age ?? null;
  return (
    <>
      {failed && <span class="pill failed">failed</span>}
      {!exists && <span class="pill warning">not in the warehouse</span>}
      {is_borrowed && <span class="pill warning">{`not built in ${environment}: this is prod's`}</span>}
      {rows !== null && <span class="pill">{counted(rows, "row")}</span>}
      {built_at && <span class="pill">built {moment(built_at)}</span>}
      {freshness && (
        <span class={`pill ${freshness.status}`}>
          {age === null ? freshness.error : `${freshness.status === "pass" ? "fresh" : "stale"}: ${duration(age)} old`}
        </span>
      )}
    </>
  );
}

export function LastFailure({ failed }: { failed: NonNullable<Activity["failed"]> }) {
  return (
    <section class="remark error" aria-label="Failure">
      <b>{`It failed in the ${failed.command} of ${moment(failed.at)}`}</b>
      <pre class="error-text">{failed.error}</pre>
    </section>
  );
}

export function Checks({ page, activity }: { page: Page; activity?: Activity }) {
  const rank = (name: string) => ["warn", "fail"].indexOf(activity?.checks[name]?.status ?? "");
  return (
    <section>
      <h2>Checks</h2>
      <table>
        <tbody>
          {page.checks
            .toSorted((a, b) => rank(b.name) - rank(a.name))
            .map(({ name, severity }) => {
              const last = activity?.checks[name];
              return (
                <tr key={name}>
                  <td class="type">{name}</td>
                  <td class="quiet">{severity === "warn" ? "warns" : "stops the build"}</td>
                  <td class="number">
                    {last?.failing_rows ? `${counted(last.failing_rows, "failing row")} ` : ""}
                    {last && <span class={`pill ${last.status}`}>{last.status}</span>}
                    {activity && !last && <span class="pill">no result in {activity.environment}</span>}
                  </td>
                  <td class="number quiet">{last && moment(last.at)}</td>
                </tr>
              );
            })}
        </tbody>
      </table>
    </section>
  );
}

export function History({ runs }: { runs: Activity["runs"] }) {
  return (
    <section>
      <h2>Runs</h2>
      <table>
        <tbody>
          {runs.flatMap((run, at) =>
            run.models.map((model) => (
              <tr key={at}>
                <td class="unbroken">{moment(run.started_at)}</td>
                <td>{run.command}</td>
                <td>
                  <span class={`pill ${model.status}`}>{model.status}</span>
                </td>
                <td class="quiet wide">
                  {model.error ? (
                    <details>
                      <summary>{withCode(model.error.split("\n")[0] ?? "")}</summary>
                      <pre class="error-text">{model.error}</pre>
                    </details>
                  ) : (
                    [model.reason, refreshOf(model)].filter(Boolean).join(" · ")
                  )}
                </td>
                <td class="number">{model.rows === null ? "" : counted(model.rows, "row")}</td>
                <td class="number">{duration(model.seconds)}</td>
              </tr>
            )),
          )}
        </tbody>
      </table>
    </section>
  );
}
