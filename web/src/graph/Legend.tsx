import { FAMILIES } from "./roles";

/** The kinds of edge, each a switch. */
export function Legend({ off, onChange }: { off: readonly string[]; onChange(off: string[]): void }) {
  return (
    <div class="legend" role="group" aria-label="Edges">
      {FAMILIES.map((family) => (
        <button
          key={family}
          type="button"
          aria-pressed={!off.includes(family)}
          onClick={() => onChange(off.includes(family) ? off.filter((each) => each !== family) : [...off, family])}
        >
          <svg class={`wire ${family}`} viewBox="0 0 22 6" aria-hidden="true">
            <path class="line" d="M1 3H21" />
          </svg>
          {family}
        </button>
      ))}
    </div>
  );
}
