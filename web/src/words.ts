import type { Inflow, ModelResult } from "./data/types";

export const EXPOSURE = "exposure:";

/** Whether the editor can open a model's file. */
export function isEditable(path: string | null): boolean {
  return path?.startsWith("models/") ?? false;
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

/** A table's schema, if it has one, and its own name. */
export function nameParts(table: string): [string, string] {
  if (table.startsWith(EXPOSURE)) return ["", table.slice(EXPOSURE.length)];
  const dot = table.lastIndexOf(".");
  return [table.slice(0, Math.max(dot, 0)), table.slice(dot + 1)];
}

export function fullName(table: string, column: string | null = null): string {
  return table.replace(EXPOSURE, "") + (column === null ? "" : `.${column}`);
}

/** The full name of what a hop reads: a column, or each of the fields in it. */
export function namesRead({ table, column, fields }: Inflow): string[] {
  return fields?.length ? fields.map((field) => `${fullName(table, column)}.${field}`) : [fullName(table, column)];
}

export function duration(seconds: number): string {
  if (seconds < 1) return `${Math.round(seconds * 1000)} ms`;
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  if (seconds < 7200) return `${Math.round(seconds / 60)} min`;
  return seconds < 172800 ? `${Math.round(seconds / 3600)} h` : `${Math.round(seconds / 86400)} days`;
}

/** How a run brought a table up to date, if it built one. */
export function refreshOf({ refresh, rows_redone }: ModelResult): string | undefined {
  if (refresh === "partial") return `refreshed in part, ${counted(rows_redone ?? 0, "row")} redone`;
  return refresh === "full" ? "built whole" : undefined;
}

export function moment(time: string): string {
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}
