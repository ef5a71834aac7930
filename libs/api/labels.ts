export type Labels = Readonly<Record<string, string>>;

export const RESERVED_LABEL_PREFIX = "oakum/";
export const CLUSTER_LABEL = "oakum/cluster";
export const GROUP_LABEL = "oakum/group";
/** The control plane's group, and its machines' role. */
export const CONTROL_PLANE = "control-plane";
export const WORKER = "worker";
export const HOST_LABEL = "oakum/host";
/** Taken from a host's facts at enrolment, and fixed from then on. */
export const FACT_LABELS = { osFamily: "oakum/os-family", osId: "oakum/os", architecture: "oakum/arch" } as const;

/** One term of a selector. With no value, it is about the key being there. */
export type Requirement = Readonly<{ key: string; value?: string; negated: boolean }>;

const WORD = /^[A-Za-z0-9]([A-Za-z0-9._-]{0,61}[A-Za-z0-9])?$/;
const PREFIX = /^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/;

export function isLabelKey(key: string): boolean {
  const slash = key.indexOf("/");
  return slash < 0 ? WORD.test(key) : PREFIX.test(key.slice(0, slash)) && WORD.test(key.slice(slash + 1));
}

export function isLabelValue(value: string): boolean {
  return value === "" || WORD.test(value);
}

/** Reads a map keyed by users' text, where a key such as `constructor` must not find Object's own. */
export function entryOf<T>(map: Readonly<Record<string, T>>, key: string): T | undefined {
  return Object.hasOwn(map, key) ? map[key] : undefined;
}

export function parseSelector(text: string): Requirement[] | { problem: string } {
  if (text.trim() === "") return [];
  const requirements: Requirement[] = [];
  for (const term of text.split(",").map((part) => part.trim())) {
    const [left = "", operator, right, ...rest] = term.split(/(!=|==|=)/);
    const absent = operator === undefined && left.startsWith("!");
    const key = (absent ? left.slice(1) : left).trim();
    const value = right?.trim();
    if (rest.length > 0 || !isLabelKey(key) || !isLabelValue(value ?? "")) {
      return { problem: `${JSON.stringify(term)} is not a selector term; write key=value, key!=value, key or !key` };
    }
    requirements.push({ key, ...(value !== undefined && { value }), negated: absent || operator === "!=" });
  }
  return requirements;
}

export function matchesSelector(labels: Labels, selector: readonly Requirement[]): boolean {
  return selector.every(({ key, value, negated }) => {
    const actual = entryOf(labels, key);
    return (value === undefined ? actual !== undefined : actual === value) !== negated;
  });
}

export function hasLabels(labels: Labels, wanted: Labels): boolean {
  return Object.entries(wanted).every(([key, value]) => entryOf(labels, key) === value);
}

/** The name of the group in its cluster that a resource belongs to, or empty. */
export const groupOf = ({ metadata }: Readonly<{ metadata: Readonly<{ labels: Labels }> }>): string =>
  metadata.labels[GROUP_LABEL] ?? "";
