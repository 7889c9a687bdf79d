import { useLayoutEffect, useRef, useState } from "preact/hooks";

export interface Loading<Value> {
  /** The last that came. It stays while the next is on its way. */
  value?: Value;
  failure?: unknown;
  busy: boolean;
}

/** Load again whenever one of `inputs` changes, after `delay` ms without a change. A late answer is dropped. */
export function useLoaded<Value>(load: () => Promise<Value> | undefined, inputs: unknown[], delay = 0): Loading<Value> {
  const [state, setState] = useState<Loading<Value>>({ busy: true });
  useLayoutEffect(() => {
    let isWanted = true;
    const start = async () => {
      try {
        const value = await load();
        if (isWanted) setState({ value, busy: false });
      } catch (failure) {
        if (isWanted) setState({ failure, busy: false });
      }
    };
    setState((before) => (before.busy ? before : { ...before, busy: true }));
    const timer = delay ? setTimeout(start, delay) : void start();
    return () => {
      isWanted = false;
      clearTimeout(timer);
    };
  }, inputs);
  return state;
}

/** The value, or while there is none the last that there was. */
export function useLast<Value>(value: Value | null | undefined): Value | undefined {
  const last = useRef<Value | undefined>(undefined);
  last.current = value ?? last.current;
  return last.current;
}

/** Counts the times that the user came back to this window, perhaps from a run in a terminal. */
export function useReturns(): number {
  const [returns, setReturns] = useState(0);
  useLayoutEffect(() => {
    const count = () => setReturns((before) => before + 1);
    addEventListener("focus", count);
    return () => removeEventListener("focus", count);
  }, []);
  return returns;
}
