import inter from "@fontsource-variable/inter/files/inter-latin-wght-normal.woff2";
import mono from "@fontsource-variable/jetbrains-mono/files/jetbrains-mono-latin-wght-normal.woff2";

/** A saved picture takes this along, so that it looks the same anywhere. */
export const PICTURE_FONT = `@font-face{font-family:Inter;font-weight:100 900;src:url(${inter})}`;

/** Cards measure their text, so the fonts must be there before the first is drawn. */
export async function loadFonts(): Promise<void> {
  const faces = Object.entries({ Inter: inter, "JetBrains Mono": mono }).map(
    ([family, data]) => new FontFace(family, `url(${data})`, { weight: "100 900" }),
  );
  for (const face of faces) document.fonts.add(face);
  await Promise.allSettled(faces.map((face) => face.load()));
}
