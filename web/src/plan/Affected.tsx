import { useLoaded } from "../data/loading";
import type { Atlas, Plan } from "../data/types";
import { Canvas } from "../graph/Canvas";
import { pathAmong, tablePath, UNBOUNDED } from "../graph/walk";
import { go, link } from "../route";
import { counted, EXPOSURE } from "../words";
import type { Progress } from "./applying";
import { isOwn } from "./Changes";

const MOST_CARDS = 60;

/** The changed models, each with its category, or while the plan is applied with its status. */
export function Affected({ atlas, plan, progress }: { atlas: Atlas; plan: Plan; progress?: Progress }) {
  const tables = [
    ...new Set([
      ...[...plan.changes.filter(isOwn), ...plan.changes].map((each) => each.model),
      ...plan.planned.flatMap((each) => (each.action === "build" ? each.name : [])),
      ...Object.keys(plan.exposures).map((name) => EXPOSURE + name),
      ...plan.spared,
    ]),
  ];
  const path = useLoaded(async () => {
    const whole = await tablePath(atlas.cards, tables.slice(0, MOST_CARDS), { ...UNBOUNDED, depth: 0 });
    const changed = plan.changes
      .filter(({ model, change }) => change !== "added" && whole.cards.has(model))
      .flatMap(({ model, columns }) =>
        [...columns.added, ...columns.changed].map((column) => ({ table: model, column })),
      );
    const { lit, links } = await pathAmong(atlas.cards, changed);
    return { ...whole, lit, links: [...links, ...whole.links] };
  }, [plan]).value;
  const badges = new Map([
    ...plan.spared.map((name) => [name, "spared"] as const),
    ...plan.changes.map((each) => [each.model, each.change === "modified" ? each.category : each.change] as const),
    ...[...(progress?.statuses ?? [])].flatMap(([name, { status }]) =>
      status === "unchanged" ? [] : [[name, status] as const],
    ),
  ]);
  if (!path?.cards.size) return null;
  return (
    <Canvas
      path={path}
      title={`Plan for ${plan.environment}`}
      focus={{ table: tables[0] ?? "", column: null }}
      foldOf={() => "path"}
      subject={plan.environment}
      badges={badges}
      pick={(end) => go(link("lineage", { ...end }))}
    >
      {tables.length > MOST_CARDS && `${MOST_CARDS} of the plan's ${counted(tables.length, "table")}`}
    </Canvas>
  );
}
