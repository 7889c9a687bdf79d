/** The browser's storage, which a private window or a page on file:// may refuse. */
import { useLayoutEffect, useState } from "preact/hooks";

const PREFIX = "headwater.";

export function recall(key: string): string | null {
  try {
    return localStorage.getItem(PREFIX + key);
  } catch {
    return null;
  }
}

/** Tells whether it was stored. If not, it lasts as long as the page. */
export function remember(key: string, value: string): boolean {
  try {
    localStorage.setItem(PREFIX + key, value);
    return true;
  } catch {
    return false;
  }
}

/** A value that outlives a reload. Other tabs see each change at once only if it `isShared`. */
export class Remembered<Value> {
  private readonly watchers = new Set<() => void>();
  value: Value;

  constructor(
    private readonly key: string,
    private readonly initial: Value,
    isShared = false,
  ) {
    this.value = this.stored();
    if (isShared) addEventListener("storage", (event) => event.key === PREFIX + key && this.show(this.stored()));
  }

  /** Tells whether it was stored. */
  set(value: Value): boolean {
    this.show(value);
    return remember(this.key, JSON.stringify(value));
  }

  watch(watcher: () => void): () => void {
    this.watchers.add(watcher);
    return () => this.watchers.delete(watcher);
  }

  private stored(): Value {
    try {
      return JSON.parse(recall(this.key) ?? "null") ?? this.initial;
    } catch {
      return this.initial;
    }
  }

  private show(value: Value): void {
    this.value = value;
    for (const watcher of this.watchers) watcher();
  }
}

const known = new Map<string, Remembered<unknown>>();

/** The one `Remembered` of this key. The component is drawn again when its value changes. */
export function useRemembered<Value>(key: string, initial: Value, isShared = false): Remembered<Value> {
  if (!known.has(key)) known.set(key, new Remembered<unknown>(key, initial, isShared));
  const remembered = known.get(key) as Remembered<Value>;
  const [, setShown] = useState(remembered.value);
  useLayoutEffect(() => remembered.watch(() => setShown(remembered.value)), [remembered]);
  return remembered;
}
