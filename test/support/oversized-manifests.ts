// Small manifests that would cost a server far more than their size suggests.
import { findKind, toResource } from "../../libs/api/kinds.js";
import { documents, resource } from "./manifests.js";

/** Returns a list of `count` items. */
export const many = <T>(count: number, make: (index: number) => T): T[] =>
  Array.from({ length: count }, (_, index) => make(index));
/** Returns an object that is nested to this depth. */
export const nested = (levels: number): unknown => (levels === 0 ? 1 : { a: nested(levels - 1) });

const PROVIDER = resource("Provider", "lab", { type: "simulated" });
const GROUP = { name: "w", machine: { provider: "lab" } };
const PLAIN = { provisioner: "plain", workers: { deployments: [GROUP] } };
const groupsOf = (count: number, replicas: number) => ({
  deployments: many(count, (index) => ({ name: `g${index}`, class: "w", replicas })),
});

/** Returns plain clusters with `groups` groups of `replicas` machines each. */
export function fleetOf(clusters: number, replicas: number, groups = 1): string {
  const each = many(clusters, (index) =>
    resource("Cluster", `c${index}`, { class: "k", workers: groupsOf(groups, replicas) }),
  );
  return documents(PROVIDER, resource("ClusterClass", "k", PLAIN), ...each);
}

export const patchIf = (enabledIf: string, name = "p") => ({
  name,
  enabledIf,
  target: { deployments: ["w"] },
  operations: [{ op: "add", path: "/machine/constraints", value: { cores: 2 } }],
});

/** Returns a cluster that gives the variable `v` that value. */
export function withVariable(schema: object, value: unknown, patches: object[] = [], groups = 1): string {
  return documents(
    PROVIDER,
    resource("ClusterClass", "k", { ...PLAIN, variables: [{ name: "v", schema }], patches }),
    resource("Cluster", "c", { class: "k", workers: groupsOf(groups, 1), variables: { v: value } }),
  );
}

export const NUMBERS = { type: "array", items: { type: "integer" } };
export const ANY_OBJECT = { type: "object", preserveUnknownFields: true };
const TEXT = { type: "string" };
const numbers = (count: number): number[] => many(count, (index) => index);
const overNumbers = (count: number, expression: string) => withVariable(NUMBERS, numbers(count), [patchIf(expression)]);

function kubernetesWith(bootstrap: object, replicas: number, more: object = {}): string {
  const workers = { deployments: [{ ...GROUP, bootstrap }] };
  return documents(
    PROVIDER,
    resource("ClusterClass", "k", {
      provisioner: "kubeadm",
      controlPlane: { machine: GROUP.machine },
      workers,
      ...more,
    }),
    resource("Cluster", "c", { class: "k", version: "1.34.3", workers: groupsOf(1, replicas) }),
  );
}

/** Each level's default is a list of objects, each of which gets the next level's default. */
function defaultsOf(levels: number): object {
  if (levels === 0) return { type: "string", default: "x" };
  return {
    type: "array",
    default: many(30, () => ({})),
    items: { type: "object", properties: { a: defaultsOf(levels - 1) } },
  };
}

const TOO_COSTLY = /limited to a cost of 1,000,000 steps/;
const TOO_DEEP = /nested too deeply/;
const filePatch = (index: number, valueFrom: object) => ({
  op: "add",
  path: `/bootstrap/files/~1etc~1f${index}/content`,
  valueFrom,
});
const patchOf = (operations: object[]) => [{ name: "p", target: { deployments: ["w"] }, operations }];

/** Each manifest by name, with the message that refuses it. */
export const OVERSIZED_MANIFESTS: Record<string, Readonly<{ manifest(): string; refusal: RegExp }>> = {
  "100,000 machines in one cluster": { manifest: () => fleetOf(1, 10_000, 10), refusal: /limited to 1,000 machines/ },
  "100,000 machines in 100 clusters": {
    manifest: () => fleetOf(100, 1_000),
    refusal: /limited to 10,000 new machines/,
  },
  "20,001 resources": {
    manifest: () => documents(...many(20_001, (index) => resource("Project", `p${index}`, {}))),
    refusal: /limited to 20,000 resources/,
  },
  "2,000 empty groups": { manifest: () => fleetOf(1, 0, 2_000), refusal: /limited to 100 groups/ },
  "large settings for many machines": {
    manifest: () => kubernetesWith({ files: { "/etc/a": { content: "x".repeat(500_000) } } }, 900),
    refusal: /may add 16 MiB to machines' settings/,
  },
  "a loop in a loop": { manifest: () => overNumbers(3_000, "v.all(a, v.exists_one(b, a == b))"), refusal: TOO_COSTLY },
  "a loop whose failure is swallowed": {
    manifest: () => overNumbers(3_000, "v.all(a, v.exists_one(b, a == b)) || true"),
    refusal: TOO_COSTLY,
  },
  "a search in a loop": { manifest: () => overNumbers(10_000, "v.all(a, a in v)"), refusal: TOO_COSTLY },
  "a list that holds a list many times": {
    manifest: () => overNumbers(3_000, "v.map(a, v) == v.map(a, v)"),
    refusal: TOO_COSTLY,
  },
  "text that multiplies with no loop": {
    manifest: () => withVariable(TEXT, "x".repeat(700), [patchIf('v.replace("x", v).replace("x", v) != ""')]),
    refusal: TOO_COSTLY,
  },
  "a pattern that repeats a long group": {
    manifest: () => withVariable(TEXT, "x", [patchIf(`v.matches("(${"x?".repeat(1_000)}){1000}")`)]),
    refusal: TOO_COSTLY,
  },
  "a fair expression in many patches and groups": {
    manifest: () =>
      withVariable(
        NUMBERS,
        numbers(1_000),
        many(100, (index) => patchIf("v.all(a, a >= 0)", `p${index}`)),
        100,
      ),
    refusal: TOO_COSTLY,
  },
  "many long expressions": {
    manifest: () =>
      withVariable(
        TEXT,
        "x",
        many(100, (index) => patchIf(`${index} in [${numbers(1_500)}]`, `p${index}`)),
      ),
    refusal: TOO_COSTLY,
  },
  "patches that copy a variable many times": {
    manifest: () =>
      kubernetesWith({}, 1, {
        variables: [{ name: "v", schema: { ...TEXT, default: "x".repeat(500_000) } }],
        patches: patchOf(many(2_000, (index) => filePatch(index, { variable: "v" }))),
      }),
    refusal: TOO_COSTLY,
  },
  "defaults within defaults": { manifest: () => withVariable(defaultsOf(6), []), refusal: TOO_COSTLY },
  "a schema of 10,000 fields": {
    manifest: () =>
      withVariable(
        { type: "object", properties: Object.fromEntries(many(10_000, (index) => [`f${index}`, TEXT])) },
        {},
      ),
    refusal: TOO_COSTLY,
  },
  "many objects that must differ": {
    manifest: () =>
      withVariable(
        { type: "array", uniqueItems: true, items: ANY_OBJECT },
        many(10_000, (a) => ({ a })),
      ),
    refusal: TOO_COSTLY,
  },
  "a variable of 34 levels": { manifest: () => withVariable(ANY_OBJECT, nested(34)), refusal: TOO_DEEP },
  "a patch that nests 40 levels": {
    manifest: () =>
      kubernetesWith({}, 1, {
        patches: patchOf([{ op: "add", path: `/bootstrap/kubelet${"/a".repeat(40)}`, value: 1 }]),
      }),
    refusal: TOO_DEEP,
  },
};

/**
 * The manifests that can reach a server's admission. No decoder reads the deep variable, so the client must refuse it.
 */
export const SENDABLE_OVERSIZED_MANIFESTS = Object.entries(OVERSIZED_MANIFESTS).filter(
  ([name]) => name !== "a variable of 34 levels",
);

/** Converts a manifest into resources as another program might, with none of the client's checks. */
export function unchecked(manifest: string) {
  return manifest.split("\n---\n").map((text) => {
    const { kind: name, ...declared } = JSON.parse(text);
    const kind = findKind(name);
    return toResource({ kind, resource: kind.complete(declared) });
  });
}
