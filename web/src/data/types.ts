/** The server's values, under the names that they have in src/headwater/server/views and src/headwater/api. */

export interface Remark {
  message: string;
  hint?: string | null;
  severity: string;
  model?: string | null;
  path?: string | null;
  line?: number;
  column?: number;
  length?: number;
}

export class Failure extends Error {
  constructor(
    readonly errors: Remark[],
    readonly status = 0,
  ) {
    super(errors[0]?.message);
  }
}

export interface Session {
  project: boolean;
  token: boolean;
  read_only: boolean;
  dialects: string[];
}

export interface Overview {
  name: string;
  dialect: string;
  tables: number;
  start: string[];
  tags: string[];
  reads_fields: boolean;
  problems: Remark[];
  environment?: string;
  revision?: number;
}

/** A column, or with null a table's rows. */
export interface End {
  table: string;
  column: string | null;
}

export interface Column {
  name: string;
  kind: string;
  type: string | null;
  description: string | null;
  inherited: boolean;
  tags: string[];
  masks: string[];
}

export interface Inflow extends End {
  into: string | null;
  role: string;
  fields?: string[];
}

export interface Outflow {
  column: string | null;
  role: string;
  tables: string[];
}

/** What following single fields of structs adds to a column's path, and takes from it. */
export interface FieldPath
  extends Record<"up" | "down", (End & { model: string; model_column: string | null; role: string })[]> {
  fields: string[];
  spared: Record<string, Outflow[]>;
}

/** A select item or a clause that a column passes inside a model. */
export interface Step {
  line: number;
  expression: string;
  references: { line: number; column: number; length: number }[];
  label: string | null;
}

export interface Quote extends Inflow {
  steps: Step[];
}

export interface Card {
  table: string;
  materialized: string;
  description: string | null;
  path: string | null;
  text: string;
  columns: Column[];
  parents: string[];
  children: string[];
  inflows: Inflow[];
  outflows: Outflow[];
  problems: Remark[];
}

export interface Entry {
  table: string;
  materialized: string;
  path: string | null;
  description: string | null;
  columns: string[];
  tags: string[];
  parents: string[];
  notes: { column: string; description: string | null; tags: string[] }[];
  has_errors: boolean;
}

export interface TaggedEnd {
  table: string;
  column: string;
  way: string[];
  assumed: boolean;
}

export interface Tagged {
  carried: TaggedEnd[];
  masked: TaggedEnd[];
  shaped: { table: string; columns: string[]; roles: string[]; way: string[] }[];
}

export interface Page {
  facts: [string, string][];
  checks: { name: string; severity: string }[];
  rendered: string | null;
}

/** One compile of a project, from the server or from a static site's files. */
export interface Atlas {
  overview: Overview;
  /** Those that exist. */
  cards(tables: string[]): Promise<Card[]>;
  index(): Promise<Entry[]>;
  page(table: string): Promise<Page | undefined>;
  quotes(table: string): Promise<Quote[]>;
  fieldPath(table: string, column: string): Promise<FieldPath | undefined>;
  tagged(tag: string): Promise<Tagged>;
  selected(selectors: string): Promise<string[]>;
}

/** What each page of a project gets. */
export interface PageProps {
  atlas: Atlas;
  session: Session;
  parameters: URLSearchParams;
}

export type Interval = [string, string];

export interface ModelResult {
  name: string;
  status: string;
  reason: string;
  rows: number | null;
  seconds: number;
  error: string | null;
  refresh: "full" | "partial" | null;
  rows_redone: number | null;
}

export interface Activity {
  exists: boolean;
  is_borrowed: boolean;
  /** Added by the page. */
  environment: string;
  built_at: string | null;
  rows: number | null;
  columns: { name: string; type: string }[];
  runs: { id: string; command: string; started_at: string; models: ModelResult[] }[];
  intervals: { done: Interval[]; missing: Interval[]; timezone: string } | null;
  freshness: { status: string; age: number | null; error: string | null } | null;
  failed: { at: string; command: string; error: string | null } | null;
  checks: Record<string, { status: string; failing_rows: number | null; at: string }>;
}

export interface Preview {
  columns: string[];
  numeric: boolean[];
  rows: (string | null)[][];
  more: boolean;
  notes: string[];
}

export interface DataDiff {
  same: boolean;
  key: string[];
  columns: Record<"added" | "removed", { name: string; type: string }[]> & {
    retyped: { name: string; old: string; new: string }[];
  };
  counts: Record<"old" | "new" | "added" | "removed" | "changed" | "duplicate_keys", number> & {
    changed_by_column: Record<string, number>;
  };
  samples: Record<string, Preview>;
}

export interface ModelFile {
  path: string;
  text: string;
  digest: string | null;
}

export interface Draft {
  card: Card | null;
  parents: Card[];
  problems: Remark[];
}

export interface Change {
  model: string;
  change: string;
  category: string;
  columns: Record<"added" | "removed" | "changed", string[]>;
  through: string[];
  types: { column: string; old: string; new: string }[];
  diff: string;
  destructive: string[];
  access: string[];
}

export interface Plan {
  environment: string;
  ok: boolean;
  changes: Change[];
  models: ModelResult[];
  planned: { name: string; materialized: string; action: string; reason: string; intervals: Interval[] }[];
  spared: string[];
  exposures: Record<string, string[]>;
}

export interface Review {
  plan: Plan;
  problems: Remark[];
  writes: Record<string, string>;
  digest: string;
}

export interface ApplyStatus {
  id: string;
  environment: string;
  started_at: string;
  state: "applying" | "applied" | "faulty" | "refused" | "stopped";
}

/** Those that the page shows. */
export type RunEvent =
  | { event: "Begun"; review: Review }
  | { event: "ModelStarted"; name: string }
  | { event: "BatchWritten"; name: string; done: number; total: number }
  | { event: "ModelFinished"; result: ModelResult }
  | { event: "Warned"; remark: Remark }
  | ({ event: "Review" } & Review)
  | { event: "Failure"; errors: Remark[] };

export const SETS = ["origins", "aggregates", "window", "filters", "joins", "group_by", "sort"] as const;

export interface TraceProblem extends Remark {
  position: { line: number; column: number; length: number } | null;
}

export interface Statement {
  line: number;
  target: string | null;
  tables: string[];
  warnings: TraceProblem[];
  error: TraceProblem | null;
  columns: ({ name: string; kind: string; fields: string[] } & Record<(typeof SETS)[number], string[]>)[];
}
