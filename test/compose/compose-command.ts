import { lastLines, tryRun } from "../../libs/base/programs.js";
import { condaTool } from "../support/tools.js";

const answers = (argv) =>
  tryRun(argv, { timeoutMs: 30_000 }).catch((error) => ({ code: 1, stdout: "", stderr: error.message }));

/** Compose 2 or later, as Docker's plugin or on its own. Resolves to `{ argv }` or `{ obstacle }`. */
export async function findCompose() {
  if ((await answers(["docker", "compose", "version"])).code === 0) return { argv: ["docker", "compose"] };
  const { path, obstacle } = await condaTool("docker-compose");
  if (obstacle) return { obstacle };
  const { stdout } = await answers([path, "version", "--short"]);
  return stdout.startsWith("1.")
    ? { obstacle: `${path} is Compose ${stdout.trim()}, not 2 or later` }
    : { argv: [path] };
}

/** As `findCompose`, if an engine answers it. */
export async function findEngine() {
  const compose = await findCompose();
  if (compose.obstacle) return compose;
  const { code, stderr } = await answers([...compose.argv, "ls"]);
  return code === 0 ? compose : { obstacle: lastLines(stderr) };
}
