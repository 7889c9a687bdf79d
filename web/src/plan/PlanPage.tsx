import { useLayoutEffect, useState } from "preact/hooks";
import { useLoaded } from "../data/loading";
import { send } from "../data/server";
import { type ApplyStatus, type Atlas, Failure, type PageProps, type Review } from "../data/types";
import { useUnsaved } from "../editor/unsaved";
import { EnvironmentBox, NAMING_PAUSE_MS, PROD, useEnvironment } from "../parts/Environment";
import { Empty, Loaded, Remarks, remarksOf } from "../parts/States";
import { amend, go, link } from "../route";
import { counted, moment } from "../words";
import { outcomeOf, useApply } from "./applying";
import { Confirmation } from "./Confirmation";
import { DataDiffs } from "./DataDiffs";
import { PlanSheet } from "./PlanSheet";

/** A plan, with the choices that it was made for. */
interface Reviewed extends Review {
  choices: { environment: string; forward_only: boolean; allow_destructive: boolean };
}

export function PlanPage({ atlas, session, parameters, applies }: PageProps & { applies: ApplyStatus[] }) {
  const environment = useEnvironment(atlas, parameters);
  const [options, setOptions] = useState({ forward_only: false, allow_destructive: false });
  const [round, setRound] = useState(0);
  const [confirming, setConfirming] = useState<Reviewed>();
  const [sending, setSending] = useState<{ failure?: unknown }>();
  const watched = parameters.get("apply");
  const choices = { environment, ...options };
  const wanted = JSON.stringify(choices);
  const review = useLoaded(
    async () => (watched || !environment ? undefined : { ...(await send<Review>("plan", choices)), choices }),
    [atlas, wanted, watched, round],
    NAMING_PAUSE_MS,
  );
  // A plan for other choices is never shown, and so never applied.
  const shown = !watched && JSON.stringify(review.value?.choices) === wanted ? review.value : undefined;
  const running = applies.find((each) => each.environment === environment && each.state === "applying")?.id;
  useLayoutEffect(() => {
    if (running && !watched) amend(link("plan", { env: environment, apply: running }));
  }, [running]);

  const apply = async ({ choices, digest }: Reviewed) => {
    const id = crypto.getRandomValues(new BigUint64Array(1)).join("");
    setConfirming(undefined);
    setSending({});
    try {
      await send("apply", { id, choices, digest });
    } catch (failure) {
      // Without an answer it may have begun all the same, which only the server can tell.
      if (failure instanceof Failure && failure.status) return setSending({ failure });
    }
    setSending(undefined);
    if (location.hash.startsWith("#/plan")) go(link("plan", { env: choices.environment, apply: id }));
  };
  const again = () => {
    if (watched) go(link("plan", { env: environment }));
    setSending(undefined);
    setRound(round + 1);
  };
  const option = (name: keyof typeof options, label: string) => (
    <label>
      <input
        type="checkbox"
        checked={options[name]}
        disabled={watched !== null}
        onChange={() => setOptions({ ...options, [name]: !options[name] })}
      />
      {label}
    </label>
  );
  const hasWork = shown !== undefined && shown.plan.changes.length + shown.plan.planned.length > 0;
  return (
    <div class="stage">
      <div class="toolbar">
        <EnvironmentBox atlas={atlas} page="plan" parameters={parameters} />
        {option("forward_only", "Forward only")}
        {option("allow_destructive", "Allow destructive changes")}
        <span class="spacer" />
        <button type="button" onClick={again}>
          Plan again
        </button>
        {!session.read_only && (
          <button
            type="button"
            class="primary"
            disabled={!hasWork || !shown.plan.ok || review.busy || sending !== undefined}
            onClick={() => shown && (shown.plan.environment === PROD ? setConfirming : apply)(shown)}
          >
            Apply to {environment || "…"}
          </button>
        )}
      </div>
      {confirming && (
        <Confirmation
          atlas={atlas}
          plan={confirming.plan}
          onAnswer={(yes) => (yes ? apply(confirming) : setConfirming(undefined))}
        />
      )}
      {sending?.failure !== undefined && <Remarks remarks={remarksOf(sending.failure)} />}
      {!session.read_only && <LeftOut atlas={atlas} />}
      {watched ? (
        <Applying key={watched} atlas={atlas} id={watched} />
      ) : environment ? (
        <Loaded state={review.busy ? { value: shown, busy: true } : { ...review, value: shown }} doing="Planning">
          {(value) =>
            hasWork || value.problems.length ? (
              <PlanSheet atlas={atlas} review={value} remarks={value.problems} isBusy={review.busy}>
                <h1>{`${counted(value.plan.changes.length, "change")} for ${environment}`}</h1>
              </PlanSheet>
            ) : (
              <div class="sheet">
                <Empty title={`${environment} is up to date`}>No model's code differs from what it shows.</Empty>
                <DataDiffs environment={environment} first={[]} />
              </div>
            )
          }
        </Loaded>
      ) : (
        <Empty title="Name an environment" />
      )}
    </div>
  );
}

function LeftOut({ atlas }: { atlas: Atlas }) {
  const paths = Object.keys(useUnsaved(atlas).edits);
  if (!paths.length) return null;
  return (
    <p class="remark warning banner">
      A plan leaves out unsaved edits:
      {paths.map((path) => (
        <a key={path} href={link("editor", { path })}>
          {path}
        </a>
      ))}
    </p>
  );
}

function Applying({ atlas, id }: { atlas: Atlas; id: string }) {
  const progress = useApply(id);
  const { status, review, failure } = progress;
  const isUnanswered = failure instanceof Failure && !failure.status;
  const trouble = isUnanswered
    ? [{ message: "the server does not answer", hint: "an apply goes on without this page", severity: "warning" }]
    : remarksOf(failure);
  const remarks = failure === undefined ? progress.remarks : trouble;
  if (!status && failure === undefined) return <output class="empty waiting">Loading…</output>;
  return (
    <PlanSheet {...{ atlas, review, remarks, progress }}>
      <h1>{status && failure === undefined ? outcomeOf(status) : "The outcome is not known yet"}</h1>
      {status && <p class="quiet">Begun {moment(status.started_at)}</p>}
      {status?.state === "stopped" && <p>Plan again to see where {status.environment} stands.</p>}
    </PlanSheet>
  );
}
