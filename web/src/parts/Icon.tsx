const SHAPES = {
  table: "M2.5 3h11v10h-11zM2.5 6.5h11M6.5 6.5V13",
  view: "M1.5 8S4 3.8 8 3.8 14.5 8 14.5 8 12 12.2 8 12.2 1.5 8 1.5 8zM8 6.3a1.7 1.7 0 100 3.4 1.7 1.7 0 000-3.4z",
  seed: "M4 2h5l3 3v9H4zM9 2v3h3M6 8.5h4M6 11h4",
  source: "M3 4c0-2.4 10-2.4 10 0S3 6.4 3 4v8c0 2.4 10 2.4 10 0V4M3 8c0 2.4 10 2.4 10 0",
  script: "M3 4.5L6.5 8 3 11.5M8.5 12H13",
  exposure: "M3.5 13V8.5M8 13V3M12.5 13V6",
  search: "M7 2.5a4.5 4.5 0 100 9 4.5 4.5 0 000-9zM10.5 10.5l3 3",
  plus: "M8 3.5v9M3.5 8h9",
  minus: "M3.5 8h9",
  fit: "M2.5 6V2.5H6M10 2.5h3.5V6M13.5 10v3.5H10M6 13.5H2.5V10",
  close: "M4 4l8 8M12 4l-8 8",
  theme: "M13.2 9.5A5.5 5.5 0 016.5 2.8a5.5 5.5 0 106.7 6.7z",
};

export type Shape = keyof typeof SHAPES;

/** The shape, and the colour's class, for a way of being materialized. */
export function shapeOf(materialized: string): Shape {
  if (["ephemeral", "materialized_view", "query"].includes(materialized)) return "view";
  return materialized in SHAPES ? (materialized as Shape) : "table";
}

export function Stroke({ shape, transform }: { shape: Shape; transform?: string }) {
  return <path class="stroke" d={SHAPES[shape]} transform={transform} />;
}

export function Icon({ shape }: { shape: Shape }) {
  return (
    <svg class={`icon is-${shape}`} viewBox="0 0 16 16" aria-hidden="true">
      <Stroke shape={shape} />
    </svg>
  );
}

export function IconButton({ shape, label, onClick }: { shape: Shape; label: string; onClick(): void }) {
  return (
    <button type="button" class="plain" aria-label={label} title={label} onClick={onClick}>
      <Icon shape={shape} />
    </button>
  );
}
