import { useState } from "preact/hooks";

/** The first of many items, and a button for more if there are any. */
export function useFirst<Item>(items: Item[], atFirst: number) {
  const [count, setCount] = useState(atFirst);
  const left = items.length - count;
  const next = Math.max(count * 3, 20);
  const more = left > 0 && (
    <button type="button" onClick={() => setCount(count + next)}>
      {left > next ? `Show ${next} more of ${left.toLocaleString("en")}` : `Show ${left} more`}
    </button>
  );
  return [items.slice(0, count), more] as const;
}
