// Finds Docker Compose, and a container engine that answers it.
import { lastLines, tryRun } from "../../libs/base/programs.js";
import { condaTool } from "../support/tools.js";

const tryCommand = (argv) =>
  tryRun(argv, { timeoutMs: 30_000 }).catch((error) => ({ code: 1, stdout: "", stderr: error.message }));

/** Finds Compose 2 or later, as Docker's plugin or on its own. Resolves to `{ argv }` or `{ obstacle }`. */
export async function findCompose() {
  if ((await tryCommand(["docker", "compose", "version"])).code === 0) return { argv: ["docker", "compose"] };
  const { path, obstacle } = await condaTool("docker-compose");
  if (obstacle) return { obstacle };
  const { stdout } = await tryCommand([path, "version", "--short"]);
  if (stdout.startsWith("1.")) return { obstacle: `${path} is Compose ${stdout.trim()}, not 2 or later` };
  return { argv: [path] };
}

/** Like `findCompose`, but it is also an obstacle if no container engine answers. */
export async function findEngine() {
  const compose = await findCompose();
  if (compose.obstacle) return compose;
  const { code, stderr } = await tryCommand([...compose.argv, "ls"]);
  return code === 0 ? compose : { obstacle: lastLines(stderr) };
}
