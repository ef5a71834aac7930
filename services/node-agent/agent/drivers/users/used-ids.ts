// Finds the user and group ids that own files or processes. An account that got one would own those too.

import { lstatSync, opendirSync, type Stats } from "node:fs";
import { stat } from "node:fs/promises";
import { join } from "node:path";
import { setTimeout as delay, setImmediate as yieldToOthers } from "node:timers/promises";
import { namesIn } from "../../../../../libs/base/files.js";
import { readMounts } from "../mounts.js";

/** `isComplete` is false if the host has more files than were looked at. */
export type UsedIds = Readonly<{ uids: ReadonlySet<number>; gids: ReadonlySet<number>; isComplete: boolean }>;

export type SearchLimits = Readonly<{ maxEntries: number; maxMs: number }>;

const LIMITS: SearchLimits = { maxEntries: 500_000, maxMs: 20_000 };
const ENTRIES_BETWEEN_YIELDS = 500;
/** The homes may be on a share whose server is away, and then reading them never ends. */
const HOMES_TIMEOUT_MS = 10_000;

/** The kernel's own file systems hold nobody's files, and those on a network may hang. */
const UNSEARCHED_TYPES =
  /^(proc|sysfs|devpts|cgroup2?|debugfs|tracefs|bpf|nsfs|autofs|squashfs|nfs4?|nfsd|cifs|smb3|ceph|9p|afs|lustre|fuse(\..*)?)$/;

/** These folders are large and seldom hold users' files, so they are searched last. */
const SEARCHED_LAST = new Set(["/usr", "/var/lib/docker", "/var/lib/containerd", "/var/lib/containers"]);

async function unsearchedMounts(): Promise<Set<string>> {
  const unsearched = (await readMounts()).filter(({ type }) => UNSEARCHED_TYPES.test(type));
  return new Set(unsearched.map(({ point }) => point));
}

/** Names are read as latin1, which keeps the bytes of those that are not UTF-8. */
function* pathsIn(folder: string): Generator<string> {
  const entries = opendirSync(Buffer.from(folder, "latin1"), { encoding: "latin1" });
  try {
    for (let entry = entries.readSync(); entry !== null; entry = entries.readSync()) yield join(folder, entry.name);
  } finally {
    entries.closeSync();
  }
}

type Owner = Readonly<{ uid: number; gid: number }>;

function* entriesIn(folder: string, skipped: ReadonlySet<string>): Generator<{ path: string; stats: Stats }> {
  try {
    for (const path of pathsIn(folder)) {
      if (skipped.has(path)) continue;
      const stats = lstatSync(Buffer.from(path, "latin1"), { throwIfNoEntry: false });
      if (stats) yield { path, stats };
    }
  } catch {
    // The folder has gone meanwhile, or not even root may read it.
  }
}

/** Searches level by level, so that a search which is cut short has seen the top of every tree. */
function* ownersUnder(root: string, skipped: ReadonlySet<string>): Generator<Owner> {
  const postponed: string[] = [];
  let nextLevel: string[] = [root];

  function enqueue(folder: string): void {
    if (SEARCHED_LAST.has(folder)) postponed.push(folder);
    else nextLevel.push(folder);
  }

  while (nextLevel.length > 0 || postponed.length > 0) {
    const level = nextLevel.length > 0 ? nextLevel : postponed.splice(0);
    nextLevel = [];
    for (const folder of level) {
      for (const { path, stats } of entriesIn(folder, skipped)) {
        if (stats.isDirectory()) enqueue(path);
        yield stats;
      }
    }
  }
}

async function ownersIn(folder: string): Promise<Owner[]> {
  const names = await namesIn(folder);
  const owners = await Promise.all(names.map((name) => stat(join(folder, name)).catch(() => undefined)));
  return owners.filter((owner) => owner !== undefined);
}

/** The homes and the processes are always looked at, whatever the limits and the file system. */
export async function findUsedIds(homes: string, root = "/", limits = LIMITS): Promise<UsedIds> {
  const uids = new Set<number>();
  const gids = new Set<number>();
  function add({ uid, gid }: Owner): void {
    uids.add(uid);
    gids.add(gid);
  }

  const homeOwners = await Promise.race([ownersIn(homes), delay(HOMES_TIMEOUT_MS, undefined, { ref: false })]);
  if (homeOwners === undefined) throw new Error(`${homes} does not answer; check its mount`);
  const processOwners = await ownersIn("/proc");
  for (const owner of [...homeOwners, ...processOwners]) add(owner);

  const deadlineMs = performance.now() + limits.maxMs;
  let entries = 0;
  for (const owner of ownersUnder(root, await unsearchedMounts())) {
    add(owner);
    entries++;
    if (entries > limits.maxEntries || performance.now() > deadlineMs) return { uids, gids, isComplete: false };
    if (entries % ENTRIES_BETWEEN_YIELDS === 0) await yieldToOthers();
  }
  return { uids, gids, isComplete: true };
}
