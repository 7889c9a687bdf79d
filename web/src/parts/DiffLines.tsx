/** Lines that begin with +, - or @, as in a patch. */
export function DiffLines({ lines }: { lines: string[] }) {
  return (
    <pre class="code diff">
      {lines.map((line, at) => (
        <div key={at} class={{ "+": "added", "-": "removed", "@": "hunk" }[line[0] ?? ""]}>
          {line}
        </div>
      ))}
    </pre>
  );
}
