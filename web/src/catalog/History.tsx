/** What the warehouse remembers of a table. */
import type { Activity, Page } from "../data/types";
import { counted, duration, moment } from "../words";

export function Status({ activity: { exists, built_at, rows, freshness } }: { activity: Activity }) {
  const age = freshness?.age ?? null;
  return (
    <>
      {!exists && <span class="pill warning">not in the warehouse</span>}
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

export function Checks({ page, activity }: { page: Page; activity?: Activity }) {
  const results = activity?.runs.flatMap((run) => run.models.flatMap((model) => model.checks)) ?? [];
  return (
    <section>
      <h2>Checks</h2>
      <table>
        <tbody>
          {page.checks.map(({ name, severity }) => {
            const last = results.find((result) => result.name === name);
            return (
              <tr key={name}>
                <td class="type">{name}</td>
                <td class="quiet">{severity === "warn" ? "warns" : "stops the build"}</td>
                <td class="number">
                  {last?.failing_rows ? `${counted(last.failing_rows, "failing row")} ` : ""}
                  {last && <span class={`pill ${last.status}`}>{last.status}</span>}
                </td>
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
                <td class="quiet">{model.error ?? model.reason}</td>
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
