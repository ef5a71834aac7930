// The files that declare a shape.
import { documents, profile, resource } from "../../support/manifests.js";
import { specsOf } from "../shapes.js";
import { CONFIG_PATH, type Config, MISSPELT_PACKAGE } from "./web-service.js";

/** A check as eager as a user might write it. Each of its conditions is also met by a host whose profile fails. */
const HEALTH_CHECK = {
  unhealthyConditions: ["Connected", "Ready", "Available"].map((type) => ({ type, status: "False", timeout: "5m" })),
};

export function configOf({ edition, flaw, onlyOnSome }): Config {
  return { content: `edition ${edition}${flaw ? `, which ${flaw}` : ""}`, flaw, onlyOnSome };
}

/** `typo` changes the class and the cluster as a careless edit would, with no change of what the user means. */
export function manifestOf(shape, typo = (_classSpec, _cluster) => {}): string {
  const extras = Array.from({ length: shape.extraProfiles ?? 0 }, (_, index) => `extra-${index}`);
  const [classSpec, cluster] = specsOf({ ...shape, profiles: ["web", ...extras] });
  classSpec.workers.deployments.healthCheck = HEALTH_CHECK;
  if (classSpec.controlPlane) classSpec.controlPlane.healthCheck = HEALTH_CHECK;
  typo(classSpec, cluster);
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
    resource("ClusterClass", "k", classSpec),
    resource("Cluster", "c", { class: "k", classRevision: "latest", ...cluster }),
  );
}
