// Names the settings in which a node's file differs from the one that kubeadm would write.
// No value is ever named, since it may be a password.
import { deepEqual } from "fast-equals";
import { groupBy } from "../../../../../libs/base/order.js";
import { type Document, isMap, partOf } from "./kubeadm-config.js";

type FlatSettings = ReadonlyMap<string, unknown>;

/** Settings of a pod that can differ although nobody has edited them. */
const VARYING_IN_PODS = [
  /^metadata\.annotations\.(oakum|kubeadm\.kubernetes\.io)\//,
  // kubeadm copies them from its own environment.
  /^env\.\w+_proxy$/i,
  // kubeadm mounts those of these folders that the host has.
  /^(spec\.volumes|volumeMounts)\.((etc|usr-share|usr-local-share)-ca-certificates|etc-pki(-ca-trust|-tls-certs)?|flexvolume-dir)$/,
  // These flags list the members at the time when this one joined, and etcd reads them only once.
  /^--initial-cluster(-state)?$/,
  // These change from one kubeadm to the next.
  /^(ports\.probe-port|\w+Probe\.httpGet\.(path|port))$/,
];

/** Default flags of etcd that kubeadm has added or renamed in patch releases. */
const VARYING_FLAG =
  /^--((experimental-)?watch-progress-notify-interval=5s|experimental-initial-corrupt-check=true|feature-gates=InitialCorruptCheck=true)$/;

/** kubeadm always writes these settings for a kubelet, so one that is missing has been removed by hand. */
const ALWAYS_FOR_KUBELETS = /^(staticPodPath|rotateCertificates|clusterDNS|clusterDomain|authentication\.x509\.)/;

/** kubeadm chooses this resolver file on a host that runs systemd-resolved. */
const RESOLVED_CONF = "/run/systemd/resolve/resolv.conf";

const isNamed = (item: unknown): item is Document => isMap(item) && typeof item.name === "string";
const isEmpty = (value: unknown): boolean => value === null || value === undefined || deepEqual(value, []);

/**
 * Lists each value with its path. List items that have names are keyed by name, so that their order does not matter.
 */
function flatten(document: Document, prefix = ""): [string, unknown][] {
  return Object.entries(document).flatMap(([key, value]): [string, unknown][] => {
    const path = prefix + key;
    if (isEmpty(value)) return [];
    if (isMap(value)) return flatten(value, `${path}.`);
    if (Array.isArray(value) && value.every(isNamed)) return [...groupBy(value, ({ name }) => `${path}.${name}`)];
    return [[path, value]];
  });
}

/** Groups a command line by flag. A word that is not a flag counts as a value of the flag before it. */
function parseFlags(words: readonly string[]): Map<string, string[]> {
  const flags = new Map<string, string[]>();
  let name = "command";
  for (const word of words.filter((each) => !VARYING_FLAG.test(each))) {
    const [, flag, value] = /^(--[a-z][a-z0-9-]*)(?:=(.*))?$/s.exec(word) ?? [];
    name = flag ?? name;
    flags.set(name, [...(flags.get(name) ?? []), flag ? (value ?? "true") : word]);
  }
  return flags;
}

/** Drops an image's tag, since the tag is what an upgrade is meant to change. */
function repositoryOf(image: unknown): string {
  const repository = String(image).replace(/:[^/]*$/, "");
  return repository.replace(/^k8s\.gcr\.io\//, "registry.k8s.io/");
}

function podSettings(pod: Document): FlatSettings {
  const { containers, ...spec } = partOf(pod, "spec");
  const all = Array.isArray(containers) ? containers.filter(isMap) : [];
  const main = all.find(({ name }) => name === partOf(pod, "metadata").name) ?? all[0];
  const { command = [], args = [], image, ...container } = main ?? {};
  const sidecars = all.filter((each) => each !== main);
  return new Map([
    ...parseFlags([command, args].flat().map(String)),
    ...flatten({ ...container, image: repositoryOf(image) }),
    ...flatten({ metadata: pod.metadata, spec: { ...spec, containers: sidecars } }),
  ]);
}

function kubeletSettings(config: Document): FlatSettings {
  // kubeadm writes a zero for each of these fields that its version knows, and the kubelet reads that as unset.
  const isUnset = (name: string, value: unknown): boolean =>
    value === "" || value === "0s" || (name.startsWith("logging.") && String(value) === "0");
  return new Map(flatten(config).filter(([name, value]) => !isUnset(name, value)));
}

/** A setting that the node lacks may just be newer than its file, so it counts only if it matches `mustHave`. */
function differing(found: FlatSettings, expected: FlatSettings, mustHave: RegExp): string[] {
  const changed = [...found.keys()].filter((name) => !deepEqual(found.get(name), expected.get(name)));
  const removed = [...expected.keys()].filter((name) => !found.has(name) && mustHave.test(name));
  return [...changed, ...removed];
}

/** Names the settings in which a static pod's manifest differs from the one that kubeadm would write. */
export function podDifferences(found: Document, expected: Document): string[] {
  const settings = podSettings(found);
  // kubeadm leaves these empty where the CA's key is not on the host.
  const isForExternalCa = (name: string): boolean =>
    /^--cluster-signing-(cert|key)-file$/.test(name) && deepEqual(settings.get(name), [""]);
  return differing(settings, podSettings(expected), /^--/).filter(
    (name) => !isForExternalCa(name) && !VARYING_IN_PODS.some((pattern) => pattern.test(name)),
  );
}

/**
 * Names the settings in which a kubelet's configuration differs from the one that kubeadm would write. A value may also
 * match `stored`, the ConfigMap's text, which kubeadm respells: it writes `2m` as `2m0s`, and leaves out some zeros.
 */
export function kubeletDifferences(found: Document, expected: Document, stored: Document): string[] {
  const settings = kubeletSettings(found);
  const storedSettings = kubeletSettings(stored);
  const isStored = (name: string): boolean => deepEqual(settings.get(name), storedSettings.get(name));
  // kubeadm keeps the runtime's socket for each node, in a place that depends on its version.
  const isHostSpecific = (name: string): boolean =>
    name === "containerRuntimeEndpoint" || (name === "resolvConf" && found.resolvConf === RESOLVED_CONF);
  return differing(settings, kubeletSettings(expected), ALWAYS_FOR_KUBELETS).filter(
    (name) => !isHostSpecific(name) && !isStored(name),
  );
}
