// Installs and builds what is missing or out of date. It is plain JavaScript, as it runs before anything is installed.
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { chmodSync, cpSync, existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { brotliCompressSync, constants } from "node:zlib";
import { undoLinkToGitClone } from "./global-git-install.mjs";

process.chdir(join(dirname(fileURLToPath(import.meta.url)), ".."));

const preparing = process.env.npm_lifecycle_event === "prepare";
const lock = ["package-lock.json"].filter((path) => existsSync(path));

// Standard output belongs to the command that follows the build, so everything here goes to standard error.
const run = (program, ...args) => execFileSync(program, args, { stdio: ["ignore", 2, 2] });
const buf = (...args) => run(process.execPath, "node_modules/@bufbuild/buf/bin/buf", ...args);

function filesIn(folders, ending) {
  return folders
    .filter((folder) => existsSync(folder))
    .flatMap((folder) => readdirSync(folder, { recursive: true }).map((name) => join(folder, name)))
    .filter((path) => path.endsWith(ending))
    .sort();
}

/** Runs `make` unless it has already finished for exactly these inputs. */
async function whenChanged(stamp, inputs, make) {
  const hash = createHash("sha256");
  for (const path of inputs) hash.update(path).update(readFileSync(path));
  const digest = hash.digest("hex");
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === digest) return;
  rmSync(stamp, { force: true });
  await make();
  writeFileSync(stamp, digest);
}

function install() {
  // `prepare` mostly follows an install, but `npm pack` also runs it in a fresh clone.
  if (preparing && existsSync("node_modules/esbuild")) return;
  console.error("Installing dependencies");
  const verb = lock.length > 0 ? ["ci"] : ["install", "--no-package-lock"];
  // The npm that runs this script hands down its own options.
  const here = ["--global=false", "--dry-run=false", "--prefix=."];
  run("npm", ...verb, ...here, "--include=dev", "--ignore-scripts", "--no-audit", "--no-fund");
}

function generateApi() {
  const imports = "dist/proto-imports";
  for (const file of ["google/rpc/status.proto", "google/rpc/error_details.proto"]) {
    cpSync(join("node_modules/google-proto-files", file), join(imports, file));
  }
  cpSync("node_modules/grpc-health-check/proto/health", join(imports, "grpc/health"), { recursive: true });
  rmSync("libs/api/generated", { recursive: true, force: true });
  buf("generate");
  buf("build", "--as-file-descriptor-set", "-o", "dist/descriptors.binpb");
  buf("build", "--as-file-descriptor-set", "--exclude-source-info", "-o", "dist/descriptors-bare.binpb");
  run(process.execPath, "scripts/public-messages.mjs");
}

function declareTypes() {
  rmSync("dist/types", { recursive: true, force: true });
  run(process.execPath, "node_modules/typescript/bin/tsc", "--project", "scripts/tsconfig.types.json");
}

/** The dashboard's script is one file with Preact in it, so that the page fetches nothing from elsewhere. */
function bundleDashboard(build) {
  return build({
    entryPoints: ["cli/dashboard/browser/main.ts"],
    outfile: "dist/cli/dashboard/page.js",
    bundle: true,
    format: "esm",
    target: "es2022",
    logLevel: "warning",
    banner: { js: `/*! This file includes Preact.\n\n${readFileSync("node_modules/preact/LICENSE", "utf8")}*/` },
  });
}

/** The agent keeps its whole bundle in memory, so what only `oakum host apply` needs goes into it compressed. */
function packed(path) {
  const options = { params: { [constants.BROTLI_PARAM_QUALITY]: 9 } };
  return brotliCompressSync(readFileSync(path), options).toString("base64");
}

async function compile(sources) {
  const { build } = await import("esbuild");
  for (const folder of ["cli", "libs", "services", "test"])
    rmSync(join("dist", folder), { recursive: true, force: true });
  const options = { platform: "node", target: "node20", logLevel: "warning" };
  await build({ ...options, entryPoints: sources, outdir: "dist", outbase: ".", format: "esm", sourcemap: true });
  await bundleDashboard(build);
  // Hosts get the agent as one file, and its launcher as another.
  const define = {
    OAKUM_RELEASE: JSON.stringify(JSON.parse(readFileSync("package.json", "utf8")).version),
    OAKUM_DESCRIPTORS: JSON.stringify(readFileSync("dist/descriptors-bare.binpb", "base64")),
    OAKUM_MINIJINJA: JSON.stringify({
      script: packed("node_modules/minijinja-js/dist/node/minijinja_js.js"),
      wasm: packed("node_modules/minijinja-js/dist/node/minijinja_js_bg.wasm"),
    }),
    "import.meta.url": '""',
  };
  // Only ClusterClasses need these libraries, and the agent never reads one.
  const external = ["ajv", "ajv-formats", "re2js"];
  const bundled = { ...options, bundle: true, minify: true, define, external };
  await build({ ...bundled, entryPoints: ["cli/agent-main.ts"], outfile: "dist/oakum-agent.cjs" });
  await build({
    ...bundled,
    entryPoints: ["services/node-agent/agent/launch.ts"],
    outfile: "dist/oakum-launch.cjs",
    banner: { js: "#!/usr/libexec/oakum-agent/node" },
  });
  // The command line is bundled, because loading hundreds of small modules would take most of a command's time.
  // Its chunks must be three folders below the package's root, where `packageFile` expects them.
  const { dependencies } = JSON.parse(readFileSync("package.json", "utf8"));
  const inEveryCommand = [
    "@bufbuild/protobuf",
    "@commander-js/extra-typings",
    "@exodus/bytes",
    "@grpc/grpc-js",
    "@opentelemetry/api",
    "commander",
    "fast-equals",
    "ipaddr.js",
    "yaml",
  ];
  await build({
    ...options,
    entryPoints: ["cli/main.ts"],
    outdir: "dist/cli/bundled",
    format: "esm",
    bundle: true,
    splitting: true,
    external: Object.keys(dependencies).filter((name) => !inEveryCommand.includes(name)),
    banner: {
      js: 'import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);',
    },
  });
  writeFileSync("dist/cli/main.js", '#!/usr/bin/env node\nimport "./bundled/main.js";\n');
  chmodSync("dist/cli/main.js", 0o755);
}

// npm runs `prepare` once more before it packs the clone, and that run builds it.
if (preparing && undoLinkToGitClone()) process.exit(0);

await whenChanged("node_modules/.oakum-installed", lock.length > 0 ? lock : ["package.json"], install);
mkdirSync("dist", { recursive: true });
if (!existsSync("libs/api/generated")) rmSync("dist/.api", { force: true });
await whenChanged(
  "dist/.api",
  [...lock, "buf.gen.yaml", "scripts/build.mjs", "scripts/public-messages.mjs", ...filesIn(["proto"], ".proto")],
  generateApi,
);
const sources = filesIn(["cli", "libs", "services", "test"], ".ts");
await whenChanged("dist/.code", [...lock, "package.json", "scripts/build.mjs", ...sources], () => compile(sources));
// Type declarations take longer than all the rest, and only the package's users need them.
if (preparing)
  await whenChanged("dist/.types", ["dist/.code", "tsconfig.json", "scripts/tsconfig.types.json"], declareTypes);
