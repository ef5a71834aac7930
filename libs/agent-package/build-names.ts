// The names of the agent's builds, which the hub and the agent both use in messages and in downloads.
import type { AgentBuild } from "../api/index.js";

/** Returns a name such as `0.2.0 on Node 24.16.0`. */
export function nameOfBuild({ version, node }: AgentBuild): string {
  return node ? `${version} on Node ${node.version}` : version;
}

/** Names the file among the hub's builds that holds the Node on which a release of the agent runs. */
export function nodeFileName(release: string, nodeVersion: string, architecture: string): string {
  return `${release}-node-${nodeVersion}-${architecture}`;
}

export function parseNodeFileName(
  name: string,
): Readonly<{ release: string; nodeVersion: string; architecture: string }> | undefined {
  const [, release, nodeVersion, architecture] = /^(\d[\w.-]*)-node-(\d+\.\d+\.\d+)-(amd64|arm64)$/.exec(name) ?? [];
  return release && nodeVersion && architecture ? { release, nodeVersion, architecture } : undefined;
}
