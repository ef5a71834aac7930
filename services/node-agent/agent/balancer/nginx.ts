import { existsSync } from "node:fs";
import { readText } from "../../../../libs/base/files.js";
import { findProgram, run } from "../../../../libs/base/programs.js";

const STREAM_MODULES = ["/usr/lib/nginx/modules/ngx_stream_module.so", "/usr/lib64/nginx/modules/ngx_stream_module.so"];

/** Finds nginx and its module for TCP. Returns undefined unless both are installed. */
export function findNginx(): Readonly<{ program: string; streamModule: string }> | undefined {
  const program = findProgram("nginx");
  const streamModule = STREAM_MODULES.find(existsSync);
  return program && streamModule ? { program, streamModule } : undefined;
}

/** Resolves to the pids of the workers of the nginx with this pid file, including those that are finishing. */
export async function nginxWorkers(pidFile: string): Promise<string[]> {
  const master = (await readText(pidFile))?.trim();
  const children = await readText(`/proc/${master}/task/${master}/children`);
  return children?.split(" ").filter(Boolean) ?? childrenOf(master);
}

/** Finds a process's children with pgrep, for kernels that do not list them in /proc. */
async function childrenOf(pid: string | undefined): Promise<string[]> {
  if (!pid) return [];
  return (await run(["pgrep", "--parent", pid]).catch(() => "")).split("\n").filter(Boolean);
}
