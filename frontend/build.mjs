// Bundles every element and stylesheet into the Python package. Files are named by their content and appear by
// renaming, the manifest last, so a running server or a second build never sees half of one.
import { mkdirSync, readFileSync, readdirSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { build } from "esbuild";

process.chdir(fileURLToPath(new URL(".", import.meta.url)));
const OUT = "../src/scorewright/web/static";
// Open pages may still load an earlier build's chunks.
const KEEP_MS = process.argv.includes("--clean") ? 0 : 30 * 60 * 1000;

const read = (path) => readFileSync(path, "utf8");
const filesIn = (folder, ending) =>
  readdirSync(folder).filter((name) => name.endsWith(ending)).sort().map((name) => `./${folder}/${name}`);

const styles = [
  "./node_modules/basecoat-css/dist/basecoat-nova.cdn.min.css",
  ...filesIn("src/styles/shared", ".css"),
  ...filesIn("src/styles", ".css"),
];
const entries = {
  main: { loader: "js", contents: filesIn("src/elements", ".ts").map((path) => `import "${path}";`).join("") },
  styles: { loader: "css", contents: styles.map((path) => `@import "${path}";`).join("") },
};
const generatedEntries = {
  name: "entries",
  setup(builder) {
    builder.onResolve({ filter: /^(main|styles)$/ }, ({ path }) => ({ path, namespace: "entry" }));
    builder.onLoad({ filter: /./, namespace: "entry" }, ({ path }) => ({ ...entries[path], resolveDir: "." }));
  },
};

const { outputFiles } = await build({
  absWorkingDir: process.cwd(),
  entryPoints: ["main", "styles", "src/logo.svg"],
  entryNames: "[name]-[hash]",
  loader: { ".svg": "copy" },
  plugins: [generatedEntries],
  outdir: OUT,
  bundle: true,
  splitting: true,
  minify: true,
  format: "esm",
  target: "es2022",
  write: false,
  logLevel: "error",
}).catch(() => process.exit(1));

function icons() {
  const shapesIn = (path) => read(path).replace(/^.*<svg[^>]*>|<\/svg>/gs, "").replace(/\s+/g, " ").trim();
  const paths = filesIn("node_modules/lucide-static/icons", ".svg");
  return Object.fromEntries(paths.map((path) => [basename(path, ".svg"), shapesIn(path)]));
}

function licences() {
  const dependenciesOf = (folder) => Object.keys(JSON.parse(read(`${folder}/package.json`)).dependencies ?? {});
  const names = new Set(dependenciesOf(".").filter((name) => name !== "esbuild"));
  for (const name of names) dependenciesOf(`node_modules/${name}`).forEach((each) => names.add(each));
  const notice = (name) =>
    readdirSync(`node_modules/${name}`).filter((file) => /^licen/i.test(file)).map((file) => read(`node_modules/${name}/${file}`));
  return [...names].flatMap((name) => [`== ${name} ==`, ...notice(name)]).join("\n\n");
}

const files = new Map(outputFiles.map((file) => [basename(file.path), file.contents]));
const manifest = Object.fromEntries([...files.keys()].map((name) => [name.replace(/-\w+\./, "."), name]));
files.set("icons.json", JSON.stringify(icons()));
files.set("licences.txt", licences());
files.set("manifest.json", JSON.stringify(manifest));

mkdirSync(OUT, { recursive: true });
for (const [name, contents] of files) {
  const draft = join(OUT, `${name}.${process.pid}`);
  writeFileSync(draft, contents);
  renameSync(draft, join(OUT, name));
}
for (const name of readdirSync(OUT).filter((each) => !files.has(each))) {
  const found = statSync(join(OUT, name), { throwIfNoEntry: false });
  if (found && Date.now() - found.mtimeMs > KEEP_MS) rmSync(join(OUT, name), { force: true });
}
