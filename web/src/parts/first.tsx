import { useState } from "preact/hooks";

/** The first of many items, and a button for more if there are any. */
export function useFirst<Item>(items: Item[], atFirst: number) {
  const [count, setCount] = useState(atFirst);
  const more = items.length > count && (
    <button type="button" onClick={() => setCount(count * 4)}>
      Show more of the other {(items.length - count).toLocaleString("en")}
    </button>
  );
  return [items.slice(0, count), more] as const;
}
