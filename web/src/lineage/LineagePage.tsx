import { useLoaded } from "../data/loading";
import type { Card, End, PageProps } from "../data/types";
import type { Box, Fold } from "../graph/boxes";
import { Canvas } from "../graph/Canvas";
import { Legend } from "../graph/Legend";
import { type Bounds, LIMIT } from "../graph/walk";
import { Empty, Loaded } from "../parts/States";
import { go, link, type Values } from "../route";
import { fullName } from "../words";
import { Panel } from "./Panel";
import { TagPanel } from "./TagPanel";
import { extentOf, type View, viewOf, wholePath } from "./views";

const DEPTHS = ["1", "2", "3", "5", "8"];
/** The whole path is walked once what is drawn has been for so long. */
const COUNTING_PAUSE_MS = 200;
/** Who names a selector or a tag wants to see all of it. */
const LIMIT_OF_A_SET = 100;
const NO_SUBJECT = { table: null, column: null, tag: null, select: null };

export function LineagePage({ atlas, session, parameters }: PageProps) {
  const bounds: Bounds = {
    depth: Number(parameters.get("depth")) || Infinity,
    limit:
      Number(parameters.get("limit")) || (parameters.has("select") || parameters.has("tag") ? LIMIT_OF_A_SET : LIMIT),
    off: parameters.getAll("off"),
    more: parameters.getAll("more"),
  };
  const [open, shut, columns] = [parameters.getAll("open"), parameters.getAll("shut"), parameters.get("columns")];
  const asked = link("lineage", { open: null, shut: null, columns: null }, parameters);
  const view = useLoaded(() => viewOf(atlas, parameters, bounds), [atlas, asked]);
  const shown = view.value;
  const wanted = shown?.focus && shown.isCut ? [shown.title, ...bounds.off].join("\0") : undefined;
  const walked = useLoaded(
    async () =>
      wanted && shown?.focus
        ? { wanted, path: await wholePath(atlas, shown.focus, { off: bounds.off, fieldPath: shown.fieldPath }) }
        : undefined,
    [atlas, wanted],
    COUNTING_PAUSE_MS,
  ).value;
  const whole = walked?.wanted === wanted ? walked?.path : undefined;

  const change = (values: Values) => go(link("lineage", values, parameters));
  const turnTo = (subject: Values) =>
    change({ ...NO_SUBJECT, more: null, limit: null, open: null, shut: null, ...subject });
  // A card that was opened stays so when one of its columns is chosen.
  const pick = (end?: End) => turnTo({ ...end, open: open.filter((table) => table === end?.table) });
  const fold = ({ card, rows }: Box) => {
    const opens = rows.length < card.columns.length;
    const listed = (tables: string[], isIn: boolean) => [
      ...tables.filter((each) => each !== card.table),
      ...(isIn ? [card.table] : []),
    ];
    change({ open: listed(open, opens), shut: listed(shut, !opens) });
  };
  const foldOf = ({ focus, path }: View, card: Card): Fold => {
    if (shut.includes(card.table)) return "path";
    if (open.includes(card.table) || columns === "all") return "all";
    const hasRoom = columns === null && !path.lit.size && path.cards.size < LIMIT;
    return card.table === focus?.table || hasRoom ? "some" : "path";
  };
  const select = (event: Event) => {
    event.preventDefault();
    turnTo({ select: String(new FormData(event.currentTarget as HTMLFormElement).get("select")).trim() || null });
  };
  const focused = shown?.focus && shown.path.cards.get(shown.focus.table);
  const isKnown = !shown?.focus?.column || focused?.columns.some((each) => each.name === shown.focus?.column);
  return (
    <div class="stage" aria-busy={view.busy}>
      <div class="toolbar">
        <form class="selector" onSubmit={select}>
          <input
            key={parameters.get("select")}
            name="select"
            aria-label="Selector"
            placeholder="Select: +orders  marts.*  tag:daily"
            spellcheck={false}
            defaultValue={parameters.get("select") ?? ""}
          />
        </form>
        <Legend off={bounds.off} onChange={(off) => change({ off })} />
        <Choice
          label="Depth"
          value={parameters.get("depth")}
          none="all"
          among={DEPTHS}
          onChange={(depth) => change({ depth, more: null })}
        />
        <Choice
          label="Columns"
          value={columns}
          none="auto"
          among={["all", "path"]}
          onChange={(columns) => change({ columns, open: null, shut: null })}
        />
        {atlas.overview.tags.length > 0 && (
          <Choice
            label="Tag"
            value={parameters.get("tag")?.toLowerCase() ?? null}
            none="none"
            among={atlas.overview.tags}
            onChange={(tag) => turnTo({ tag })}
          />
        )}
      </div>
      <div class="beside">
        <Loaded state={view}>
          {(view) =>
            view.path.cards.size && isKnown ? (
              <Canvas
                {...{ path: view.path, focus: view.focus, pick, fold }}
                title={view.isCut ? `${view.title} (${extentOf(view, whole)})` : view.title}
                subject={view.title}
                foldOf={(card) => foldOf(view, card)}
                more={(table) => change({ more: [...bounds.more, table] })}
              >
                {extentOf(view, whole)}
                {view.isCut && view.path.cards.size >= bounds.limit && (
                  <button type="button" onClick={() => change({ limit: String(bounds.limit * 2) })}>
                    Show more
                  </button>
                )}
              </Canvas>
            ) : (
              <Nothing view={view} />
            )
          }
        </Loaded>
        {shown?.focus && focused && isKnown && (
          <Panel
            key={shown.title}
            {...{ atlas, session, pick }}
            fields={shown.fieldPath?.fields}
            card={focused}
            column={shown.focus.column}
            path={whole ?? shown.path}
            isWhole={!shown.isCut || whole !== undefined}
          />
        )}
        {shown?.tag && shown.path.cards.size > 0 && <TagPanel key={shown.title} tag={shown.tag} pick={pick} />}
      </div>
    </div>
  );
}

function Nothing({ view: { focus, tag } }: { view: View }) {
  if (tag) return <Empty title={`No column has the tag ${tag.name}`} />;
  if (!focus)
    return <Empty title="There are no models yet">Put a .sql file under models/, and it shows up here.</Empty>;
  return <Empty title={`There is no ${fullName(focus.table, focus.column)}`}>Press / to search.</Empty>;
}

interface ChoiceProps {
  label: string;
  value: string | null;
  none: string;
  among: string[];
  onChange(value: string | null): void;
}

function Choice({ label, value, none, among, onChange }: ChoiceProps) {
  return (
    <label>
      {label}
      <select aria-label={label} value={value ?? ""} onChange={(event) => onChange(event.currentTarget.value || null)}>
        <option value="">{none}</option>
        {among.map((each) => (
          <option key={each}>{each}</option>
        ))}
      </select>
    </label>
  );
}
