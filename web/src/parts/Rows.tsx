import type { Preview } from "../data/types";
import { counted } from "../words";
import { withCode } from "./States";

export function Rows({ preview, caption }: { preview: Preview; caption?: string }) {
  const aligned = (at: number) => (preview.numeric[at] ? "number" : undefined);
  return (
    <div class="rows">
      {preview.notes.map((note) => (
        <p key={note} class="note">
          {withCode(note)}
        </p>
      ))}
      <table>
        <caption>{caption ?? `${preview.more ? "The first " : ""}${counted(preview.rows.length, "row")}`}</caption>
        <thead>
          <tr>
            {preview.columns.map((name, at) => (
              <th key={at} class={aligned(at)}>
                {name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {preview.rows.map((row, number) => (
            <tr key={number}>
              {row.map((value, at) => (
                <td key={at} class={aligned(at)}>
                  {value ?? <i>null</i>}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
