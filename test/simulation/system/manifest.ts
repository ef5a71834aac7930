// The files that declare a shape.
import { documents, profile, resource } from "../../support/manifests.js";
import { manifestsOf } from "../shapes.js";
import { CONFIG_PATH, type Config, MISSPELT_PACKAGE } from "./web-service.js";

/** As eager as a user might write it: each of these also holds of a host whose profile fails. */
const HEALTH_CHECK = {
  unhealthyConditions: ["Connected", "Ready", "Available"].map((type) => ({ type, status: "False", timeout: "5m" })),
};

export function configOf({ edition, flaw, onlyOnSome }): Config {
  return { content: `edition ${edition}${flaw ? `, which ${flaw}` : ""}`, flaw, onlyOnSome };
}

/** `slip` changes the class and the cluster as a careless edit would, with no change of what the user means. */
export function manifestOf(shape, slip = (_pattern, _cluster) => {}): string {
  const extras = Array.from({ length: shape.extraProfiles ?? 0 }, (_, at) => `extra-${at}`);
  const [pattern, cluster] = manifestsOf({ ...shape, profiles: ["web", ...extras] });
  for (const group of [pattern.workers.deployments, pattern.controlPlane]) if (group) group.healthCheck = HEALTH_CHECK;
  slip(pattern, cluster);
  return documents(
    resource("Provider", "lab", { type: "simulated", zones: ["a", "b", "c"] }),
    profile({
      packages: shape.hasMisspeltPackage ? { [MISSPELT_PACKAGE]: {} } : {},
      files: { [CONFIG_PATH]: { content: configOf(shape).content, restart: ["web"] } },
      services: { web: { state: "running" } },
      probes: { page: { http: { port: 80 } } },
      // These are the defaults of real hosts. Those of simulated ones are shorter.
      minReady: "10s",
      startupTimeout: "30s",
    }),
    ...extras.map((name) => profile({ packages: { [name]: {} } }, name)),
    resource("ClusterClass", "k", pattern),
    resource("Cluster", "c", { class: "k", classRevision: "latest", ...cluster }),
  );
}
