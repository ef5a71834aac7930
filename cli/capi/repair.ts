// Makes drafts valid without knowing any of the rules. It validates, leaves out the part that the first fault came
// from, and validates again. Each round leaves something out, so the loop ends.
import { type Entry, isKind, kinds } from "../../libs/api/kinds.js";
import { check, type Draft, type Fault, type ImportCheck } from "./check.js";
import type { ConvertedClass } from "./cluster-class.js";
import { type Carried, carriedAround, layOut } from "./draft.js";
import { missingFiles } from "./host-files.js";
import type { InputNode } from "./input-node.js";
import { leaveOutOverwritten } from "./patches.js";

/** A class in one project, with its clusters there. */
export type Family = Readonly<{ original: ConvertedClass; clusterClass: Draft; clusters: readonly Draft[] }>;

/** Is called for a resource that cannot be imported at all, with the part that is the cause. */
export type Refuse = (draft: Draft, cause: InputNode, reason: string) => void;

/** The parts of a class that can make a valid cluster invalid. */
const AFFECTS_CLUSTERS =
  /^spec\.(variables\[\d+\]\.required|patches\[\d+\]|controlPlane\.strategy\.maxSurge|versions)$/;

/**
 * Rewords a message of validation. The quoted value is dropped, as it may have come from the environment and be a
 * password. So is the advice to remove the value, which the import is following.
 */
function reasonFrom(message: string): string {
  return message.replace(/(^|: )"(?:[^"\\]|\\.)*"(?= )/g, "$1the value").replace(/; remove (it|this)$/, "");
}

/** A patch's path is only its index in a list, so the reason names the patch. */
function leaveOut({ from }: Carried, reason: string): void {
  const isPatch = /^spec\.patches\[\d+\]$/.test(from.path);
  from.leaveOut(isPatch ? `the whole patch ${from.at("name").value}: ${reason}` : reason);
}

function leaveOutCause(draft: Draft, { layout }: ImportCheck, { path, message }: Fault, refuse: Refuse): void {
  const reason = reasonFrom(message);
  const cause = carriedAround(layout, path);
  if (cause === undefined) {
    refuse(draft, draft.document.root, `${path}: ${reason}`);
  } else if (cause.isEssential) {
    refuse(draft, cause.from, reason);
  } else {
    // If more than the faulty field is left out, the reason names that field.
    const field = layout.carried.get(path) === cause ? undefined : /\.(\w+)$/.exec(path)?.[1];
    leaveOut(cause, field ? `${field}: ${reason}` : reason);
  }
}

/** Takes all suspects out of the class, and puts them back in order until the cluster has its fault again. */
async function culpritInClass(cluster: Draft, clusterClass: Draft, fault: Fault): Promise<Carried | undefined> {
  const carried = [...layOut(clusterClass.fields).carried];
  const suspects = carried.filter(([path]) => AFFECTS_CLUSTERS.test(path)).map(([, suspect]) => suspect);
  for (let kept = 0; kept < suspects.length; kept++) {
    const without = suspects.slice(kept).map(({ from }) => from);
    const { faults } = await check(cluster, clusterClass, without);
    if (faults.some(({ path, message }) => path === fault.path && message === fault.message)) return suspects[kept - 1];
  }
  return suspects.at(-1);
}

/** Returns the valid class, or undefined if it had to be refused. */
async function repairClass({ original, clusterClass }: Family, refuse: Refuse): Promise<Entry | undefined> {
  const { root } = clusterClass.document;
  while (!root.isLeftOut) {
    leaveOutOverwritten(root.at("spec.patches"), original.groups);
    const verdict = await check(clusterClass);
    const { entry, layout, faults } = verdict;
    if (faults[0]) {
      leaveOutCause(clusterClass, verdict, faults[0], refuse);
      continue;
    }

    const missing = isKind(entry, kinds.clusterClass) ? missingFiles(original, entry.resource.spec) : [];
    const leftOutFile = missing.find(({ wasDeclared }) => wasDeclared);
    if (leftOutFile) {
      const message = `needs ${leftOutFile.file}, which is left out; declare both again`;
      leaveOutCause(clusterClass, verdict, { path: leftOutFile.path, message }, refuse);
      continue;
    }
    for (const { path, file } of missing) {
      carriedAround(layout, path)?.from.addNote("advice", `needs ${file} on the hosts; add it to bootstrap.files`);
    }
    return entry;
  }
  return undefined;
}

async function repairCluster(cluster: Draft, family: Family, refuse: Refuse): Promise<Entry | undefined> {
  while (!cluster.document.root.isLeftOut) {
    const verdict = await check(cluster, family.clusterClass);
    const [fault] = verdict.faults;
    if (fault === undefined) return verdict.entry;
    const culprit = await culpritInClass(cluster, family.clusterClass, fault);
    if (culprit === undefined) {
      leaveOutCause(cluster, verdict, fault, refuse);
      continue;
    }
    const cause = reasonFrom(fault.message).replace(/^(the patch [^,]+|as it comes out of the class), /, "");
    leaveOut(culprit, `${cluster.document.title} fails with it at ${fault.path}: ${cause}`);
    await repairClass(family, refuse);
  }
  return undefined;
}

async function repairOnce(families: readonly Family[], refuse: Refuse): Promise<Map<Draft, Entry>> {
  const entries = new Map<Draft, Entry>();
  for (const family of families) {
    const classEntry = await repairClass(family, refuse);
    if (classEntry) entries.set(family.clusterClass, classEntry);
    for (const cluster of family.clusters) {
      const { root } = cluster.document;
      if (!classEntry && !root.isLeftOut) refuse(cluster, root.at("spec.topology"), "its class cannot be imported");
      const entry = await repairCluster(cluster, family, refuse);
      if (entry) entries.set(cluster, entry);
    }
  }
  return entries;
}

/** Returns the valid resource of each draft that was not refused. */
export async function repair(families: readonly Family[], refuse: Refuse): Promise<Map<Draft, Entry>> {
  const countClassParts = (): number =>
    families.reduce((sum, { clusterClass }) => sum + layOut(clusterClass.fields).carried.size, 0);

  // The rounds repeat until no class changes. What is left out for one cluster changes a class that others have been
  // checked with, and classes share templates.
  for (;;) {
    const before = countClassParts();
    const entries = await repairOnce(families, refuse);
    if (countClassParts() === before) return entries;
  }
}
