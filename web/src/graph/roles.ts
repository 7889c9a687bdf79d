/** How the roles of lineage are drawn, and switched on and off. */

export const FAMILIES = ["value", "filter", "join", "group", "order"] as const;

/** For the legend of a saved picture. */
export const MEANINGS = {
  value: "value",
  filter: "filter",
  join: "join",
  group: "group",
  order: "window or sort",
  rows: "whole table",
};

const FAMILY_OF: Record<string, string> = {
  origins: "value",
  filters: "filter",
  joins: "join",
  group_by: "group",
  window: "order",
  sort: "order",
};

/** `rows` is for an edge from a whole table. */
export function familyOf(role: string): string {
  return FAMILY_OF[role] ?? "rows";
}

/** A table's rows pass on whatever shaped them, and what lineage cannot see into may be anything. */
export function isFollowed(role: string, off: readonly string[]): boolean {
  if (role === "rows") return FAMILIES.some((family) => family !== "value" && !off.includes(family));
  return !off.includes(familyOf(role));
}
