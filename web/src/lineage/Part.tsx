import type { ComponentChildren } from "preact";
import { useRef } from "preact/hooks";

/** A part of a panel. Its heading stays at the panel's foot while it is further down, and a click there leads to it. */
export function Part({ title, extent, children }: { title: string; extent: string; children: ComponentChildren }) {
  const body = useRef<HTMLElement>(null);
  return (
    <>
      <h2>
        <button type="button" class="link" onClick={() => body.current?.scrollIntoView()}>
          {title} <span>{extent}</span>
        </button>
      </h2>
      <section ref={body} aria-label={title}>
        {children}
      </section>
    </>
  );
}
