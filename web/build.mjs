// Bundles the app into the Python package, or into the folder that is given.
import { copyFileSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { build } from "esbuild";

const outdir = process.argv[2] ?? "../src/headwater/server/assets";

const { metafile } = await build({
  entryPoints: { app: "src/main.tsx" },
  outdir,
  bundle: true,
  minify: true,
  // A page on file:// may not load modules.
  format: "iife",
  target: "es2022",
  loader: { ".woff2": "dataurl" },
  legalComments: "none",
  metafile: true,
});
copyFileSync("src/icon.svg", join(outdir, "icon.svg"));

const packages = new Set(
  Object.keys(metafile.inputs).flatMap((path) => path.match(/.*node_modules\/(@[^/]+\/)?[^/]+/)?.[0] ?? []),
);
const notices = [...packages].sort().map((folder) => {
  const files = readdirSync(folder).filter((name) => /^licen[cs]e/i.test(name));
  const texts = files.map((name) => readFileSync(join(folder, name), "utf8"));
  return [folder.split("node_modules/").at(-1), ...texts].join("\n\n");
});
writeFileSync(join(outdir, "licenses.txt"), notices.join(`\n${"-".repeat(80)}\n`));
