// The labels that oakum sets, and the selectors that match labels.
export type Labels = Readonly<Record<string, string>>;

export const RESERVED_LABEL_PREFIX = "oakum/";
export const CLUSTER_LABEL = "oakum/cluster";
export const GROUP_LABEL = "oakum/group";
/** The name of the control plane's group, and the role of its machines. */
export const CONTROL_PLANE = "control-plane";
export const WORKER = "worker";
export const HOST_LABEL = "oakum/host";
/** These labels are taken from a host's facts at enrolment, and are fixed from then on. */
export const FACT_LABELS = { osFamily: "oakum/os-family", osId: "oakum/os", architecture: "oakum/arch" } as const;

/** One term of a selector. A term with no value tests whether the key is there. */
export type Requirement = Readonly<{ key: string; value?: string; negated: boolean }>;

const LABEL_NAME = /^[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$/;
const LABEL_PREFIX = /^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/;

export function isLabelKey(key: string): boolean {
  const slash = key.indexOf("/");
  if (slash < 0) return LABEL_NAME.test(key);
  return LABEL_PREFIX.test(key.slice(0, slash)) && LABEL_NAME.test(key.slice(slash + 1));
}

export function isLabelValue(value: string): boolean {
  return value === "" || LABEL_NAME.test(value);
}

/**
 * Reads a map whose keys come from users. A key such as `constructor` must not find the property that objects inherit.
 */
export function entryOf<T>(map: Readonly<Record<string, T>>, key: string): T | undefined {
  return Object.hasOwn(map, key) ? map[key] : undefined;
}

function parseRequirement(term: string): Requirement | undefined {
  const [left = "", operator, right, ...rest] = term.split(/(!=|==|=)/);
  if (rest.length > 0) return undefined;

  if (right === undefined) {
    const negated = left.startsWith("!");
    const key = (negated ? left.slice(1) : left).trim();
    return isLabelKey(key) ? { key, negated } : undefined;
  }
  const key = left.trim();
  const value = right.trim();
  return isLabelKey(key) && isLabelValue(value) ? { key, value, negated: operator === "!=" } : undefined;
}

/** Parses a selector such as `tier=web,zone!=a,!spare`. The empty selector matches everything. */
export function parseSelector(text: string): Requirement[] | { problem: string } {
  if (text.trim() === "") return [];
  const requirements: Requirement[] = [];
  for (const term of text.split(",").map((part) => part.trim())) {
    const requirement = parseRequirement(term);
    if (requirement === undefined) {
      return { problem: `${JSON.stringify(term)} is not a selector term; write key=value, key!=value, key or !key` };
    }
    requirements.push(requirement);
  }
  return requirements;
}

export function matchesSelector(labels: Labels, selector: readonly Requirement[]): boolean {
  return selector.every(({ key, value, negated }) => {
    const actual = entryOf(labels, key);
    const matches = value === undefined ? actual !== undefined : actual === value;
    return negated ? !matches : matches;
  });
}

export function hasLabels(labels: Labels, wanted: Labels): boolean {
  return Object.entries(wanted).every(([key, value]) => entryOf(labels, key) === value);
}

/** Returns the name of the cluster's group that a resource belongs to, or the empty string. */
export const groupOf = ({ metadata }: Readonly<{ metadata: Readonly<{ labels: Labels }> }>): string =>
  metadata.labels[GROUP_LABEL] ?? "";
