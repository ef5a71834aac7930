// Derives a node's container runtime. Whatever a profile declares about it stands, and oakum adds the rest.
import { type File, Presence, type Repository, type ServiceSlot } from "../../../../libs/api/index.js";
import { mergeDeclared, type OwnedProfile } from "../../../../libs/model/kinds/host-profile/merge.js";
import { SERVICE_SLOTS } from "../../../../libs/model/profile/slots.js";
import { containerdConfig } from "./containerd-config.js";
import type { NodeFacts } from "./node-facts.js";
import { isAgentTooOld } from "./old-agents.js";

export type RuntimeProfile = Readonly<{
  slot?: Partial<ServiceSlot>;
  repositories?: Record<string, Partial<Repository>>;
  files?: Record<string, Partial<File>>;
}>;

/** containerd's own guide points Red Hat's family to this repository. dnf fills in the two variables. */
const DOCKER_REPOSITORY = {
  url: "https://download.docker.com/linux/rhel/$releasever/$basearch/stable",
  keyUrl: "https://download.docker.com/linux/rhel/gpg",
  keyFingerprint: "060A61C51B558A7F742B77AAC52FEB6B621E9F35",
};

/** The members of Red Hat's family that have containerd in their own repositories. */
const SHIP_CONTAINERD = ["fedora", "amzn"];

function packageOf({ host, project }: NodeFacts, others: readonly OwnedProfile[]): RuntimeProfile {
  const { facts } = host.status;
  const repositories = others.flatMap(({ spec }) => Object.values(spec.repositories));
  const usesOwnSources =
    facts?.osFamily !== "rhel" ||
    SHIP_CONTAINERD.includes(facts.osId) ||
    // The two packages exclude each other, so a node stays with the one that it has.
    facts.hasOwnContainerd ||
    isAgentTooOld(facts) ||
    repositories.some(({ url }) => /\bepel\b/i.test(url)) ||
    // A project that mirrors Kubernetes may have no way to Docker's servers either.
    Boolean(project?.kubernetes?.packages?.url);
  if (usesOwnSources) return { slot: { state: Presence.PRESENT } };
  return {
    slot: { state: Presence.PRESENT, package: "containerd.io" },
    repositories: { containerd: DOCKER_REPOSITORY },
  };
}

export function runtimeOf(node: NodeFacts, others: readonly OwnedProfile[]): RuntimeProfile {
  const { infrastructure, host } = node;
  if (infrastructure?.unmanaged.includes("containerRuntime")) return {};
  const { path, check, mode, unit } = SERVICE_SLOTS.containerRuntime;
  const { packages, files, software } = mergeDeclared(others).state;
  const declared = software?.containerRuntime ?? packages["containerd.io"] ?? packages.containerd;
  const added = declared ? {} : packageOf(node, others);
  // An undeclared file stays on the host, so a node with an old agent keeps the configuration that it has.
  if (declared?.state === Presence.ABSENT || files[path] || isAgentTooOld(host.status.facts)) return added;
  const content = containerdConfig(infrastructure?.imageRepository ?? "", host.status.facts?.container ?? false);
  return {
    ...added,
    files: { [path]: { state: Presence.PRESENT, content, mode, check: [...check], restart: [unit] } },
  };
}
