// Fails if an import goes against the order of the folders, or closes a cycle between files or folders.
// It checks the source under the working directory. Tests may import anything.
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { posix, sep } from "node:path";
import ts from "typescript";

/** A library may import only those before it. The first eight know nothing of clusters. */
const LIBRARIES = [
  "base",
  "api",
  "pki",
  "secrets",
  "telemetry",
  "store",
  "rpc",
  "controller",
  "debian",
  "agent-package",
  "server-package",
  "backends",
  "model",
  "simulator",
  "server",
];

const RUNS_ON_HOSTS = /^services\/node-agent\/(agent|shared)\//;

/** Each rule takes the paths of the importing and the imported file. It returns why that is forbidden, or undefined. */
const RULES = [
  function librariesKeepTheirOrder(from, to) {
    const [top, library] = from.split("/");
    if (top !== "libs") return undefined;
    if (!LIBRARIES.includes(library)) return `libs/${library} has no place in LIBRARIES in scripts/check-imports.mjs`;
    const allowed = LIBRARIES.slice(0, LIBRARIES.indexOf(library) + 1);
    if (allowed.some((name) => to.startsWith(`libs/${name}/`))) return undefined;
    return "a library imports only the libraries before it in scripts/check-imports.mjs";
  },
  function servicesStandAlone(from, to) {
    const [top, service] = from.split("/");
    if (top !== "services" || to.startsWith("libs/") || to.startsWith(`services/${service}/`)) return undefined;
    return "a service imports only libraries, and calls other services over gRPC";
  },
  function agentHasNoDatabase(from, to) {
    const isServerCode = /^(libs\/(store|controller|server)|services\/node-agent\/hub)\//.test(to);
    return RUNS_ON_HOSTS.test(from) && isServerCode ? "the agent never sees the database or the hub's code" : undefined;
  },
  function hubLeavesAgentAlone(from, to) {
    // To plan for a host that does not exist yet, the hub runs the agent's own drivers on a simulated one.
    if (from === "services/node-agent/hub/hosts/plan-hosts.ts") return undefined;
    const isHubToAgent = from.startsWith("services/node-agent/hub/") && to.startsWith("services/node-agent/agent/");
    return isHubToAgent ? "what the hub and the agent both need belongs in services/node-agent/shared" : undefined;
  },
];

function sourceFiles() {
  return ["cli", "libs", "services"]
    .filter((folder) => existsSync(folder))
    .flatMap((folder) => readdirSync(folder, { recursive: true }).map((name) => posix.join(folder, ...name.split(sep))))
    .filter((path) => path.endsWith(".ts") && !path.endsWith(".test.ts") && !path.startsWith("libs/api/generated/"))
    .sort();
}

/** Returns a file's relative imports, including those of types and dynamic ones. */
function importsOf(from) {
  return ts
    .preProcessFile(readFileSync(from, "utf8"))
    .importedFiles.filter(({ fileName }) => fileName.startsWith("."))
    .map(({ fileName }) => ({ from, to: posix.join(posix.dirname(from), fileName).replace(/\.js$/, ".ts") }));
}

/**
 * Returns an import as a link between the two sibling files or folders at which its paths diverge. For example, an
 * import of `a/c/y.ts` in `a/b/x.ts` links `a/b` to `a/c`.
 */
function linkOf({ from, to }) {
  const fromParts = from.split("/");
  const toParts = to.split("/");
  const depth = fromParts.findIndex((part, position) => part !== toParts[position]) + 1;
  return { from, to, source: fromParts.slice(0, depth).join("/"), target: toParts.slice(0, depth).join("/") };
}

/** Returns each cycle as the links along it. */
function findCycles(links) {
  const linksFrom = new Map();
  for (const link of links) {
    const byTarget = linksFrom.get(link.source) ?? new Map();
    linksFrom.set(link.source, byTarget.set(link.target, link));
  }

  const cycles = [];
  const visited = new Set();
  function visit(entry, path) {
    const start = path.findIndex(({ source }) => source === entry);
    if (start >= 0) cycles.push(path.slice(start));
    if (visited.has(entry)) return;
    visited.add(entry);
    for (const link of linksFrom.get(entry)?.values() ?? []) visit(link.target, [...path, link]);
  }
  for (const entry of linksFrom.keys()) visit(entry, []);
  return cycles;
}

function describeCycle(links) {
  const lines = links.map(({ from, to }) => `\n  ${from} imports ${to}`);
  return `a cycle runs through ${links.map(({ source }) => source).join(", ")}:${lines.join("")}`;
}

const imports = sourceFiles().flatMap(importsOf);
const brokenRules = imports.flatMap(({ from, to }) =>
  RULES.flatMap((rule) => rule(from, to) ?? []).map((reason) => `${from} imports ${to}, but ${reason}`),
);
const problems = [...brokenRules, ...findCycles(imports.map(linkOf)).map(describeCycle)];
for (const problem of problems) console.error(`error: ${problem}`);
process.exitCode = problems.length > 0 ? 1 : 0;
