// Where a host with no route out finds Kubernetes' packages and images on the hub.
import { sha256 } from "../../../../libs/base/digest.js";
import type { Keyring } from "../../../../libs/secrets/keyring.js";

export const PACKAGES_PATH = "/mirror/kubernetes/";
export const IMAGES_PATH = "/mirror/images/";

/** The hub mirrors this registry even if no Project names it, because no cluster can start without it. */
export const KUBERNETES_REGISTRY = "registry.k8s.io";

/** The path changes with the upstream, so that a host never keeps the key or the lists of an earlier one. */
export function packagesPath(project: string, upstreamUrl: string): string {
  return `${PACKAGES_PATH}${project}/${sha256(upstreamUrl).slice(0, 8)}`;
}

export const imagesPath = (project: string, registry: string): string => `${IMAGES_PATH}${project}/${registry}/v2`;

/** The hub pulls with a project's logins, so only that project's hosts may ask it to. */
export function imagesPassword(keyring: Keyring, project: string): string {
  return keyring.derive(`image mirror ${project}`);
}

/** Docker Hub's registry is not at the name that images give it. */
export function registryUrl(name: string, mirror: string): string {
  return mirror || `https://${name === "docker.io" ? "registry-1.docker.io" : name}`;
}

/** Whether a registry's URL already includes `/v2`. If it does not, both containerd and the hub add that. */
export const namesApiRoot = (url: string): boolean => /\/v2(\/|$)/.test(new URL(url).pathname);
