import type { Column } from "../data/types";
import { link } from "../route";

export function Tags({ column }: { column: Column }) {
  return (
    <>
      {column.tags.map((tag) => (
        <a key={tag} class="pill tag" href={link("lineage", { tag })}>
          {tag}
        </a>
      ))}
      {column.masks.map((tag) => (
        <a key={tag} class="pill" href={link("lineage", { tag })}>
          masks {tag}
        </a>
      ))}
    </>
  );
}
