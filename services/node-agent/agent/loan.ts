import { readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import {
  Assignment,
  File,
  HostProfileSpec,
  Package,
  Presence,
  ServiceState,
  Swap,
  User,
} from "../../../libs/api/index.js";
import { replaceFile, unlessMissing } from "../../../libs/base/files.js";
import { installedUnder } from "./drivers/host/package-names.js";
import type { Account } from "./drivers/users/account-store.js";
import type { HostSystem } from "./system/host-system.js";

const ABSENT = { state: Presence.ABSENT };

async function keepOriginal({ originals, notes }: HostSystem, path: string, state: HostProfileSpec): Promise<void> {
  if (originals === undefined) return;
  // What cannot be read safely, as behind a user's link, is not replaced either.
  const isKept = await originals.keep(path).then(
    () => true,
    () => false,
  );
  const restart = state.files[path]?.restart ?? [];
  if (isKept) await notes.change((values) => ({ originals: { ...values.originals, [path]: { restart } } }));
}

async function forgetOriginals({ originals, notes }: HostSystem): Promise<void> {
  if (notes.values.originals === undefined) return;
  await notes.change(() => ({ originals: undefined }));
  await originals?.discard();
}

/** The entries of `state` that have not been looked at, each as a declaration that would put it back as it is now. */
async function observeNew(
  system: HostSystem,
  state: HostProfileSpec,
  known: HostProfileSpec,
): Promise<HostProfileSpec> {
  const { packages, files, services, accounts, kernel } = system;
  const fresh = (area: "packages" | "files" | "services" | "users" | "sysctls"): string[] =>
    Object.keys(state[area]).filter((name) => !Object.hasOwn(known[area], name));
  const found = HostProfileSpec.fromPartial(known);

  const installed = fresh("packages").length > 0 ? await installedUnder(packages, fresh("packages")) : new Map();
  for (const name of fresh("packages"))
    found.packages[name] = Package.fromPartial(installed.has(name) ? { state: Presence.PRESENT } : ABSENT);
  for (const path of fresh("files")) {
    const { type } = await files.observe(path);
    const original = type === "file" ? await files.original(path) : undefined;
    const text = original && { ...original, state: Presence.PRESENT, mode: original.mode.toString(8).padStart(4, "0") };
    if (type === "link" || (type === "file" && original === undefined)) await keepOriginal(system, path, state);
    // With no state, it is something that cannot be declared, such as a link.
    found.files[path] = File.fromPartial({
      ...(type === "missing" ? ABSENT : text),
      restart: state.files[path]?.restart,
    });
  }
  // Stopping a service also stops the sockets, timers and paths that would start it.
  const stopping = fresh("services").filter((unit) => state.services[unit]?.state === ServiceState.STOPPED);
  const triggers = (await services.observe(stopping)).flatMap((status) => status.triggers ?? []);
  const units = [
    ...new Set([...fresh("services"), ...triggers.filter((unit) => !Object.hasOwn(known.services, unit))]),
  ];
  for (const [at, { run, enabled }] of (await services.observe(units)).entries()) {
    const before = run
      ? enabled === false
        ? ServiceState.UNSPECIFIED
        : ServiceState.RUNNING
      : enabled
        ? ServiceState.ENABLED
        : ServiceState.STOPPED;
    found.services[units[at] ?? ""] = { state: before };
  }
  const users = fresh("users").length > 0 ? await accounts.all() : new Map<string, Account>();
  for (const name of fresh("users")) {
    const account = users.get(name);
    found.users[name] = User.fromPartial(account ? { shell: account.shell } : ABSENT);
  }
  for (const name of fresh("sysctls")) found.sysctls[name] = (await kernel.sysctl(name)) ?? "";
  if (state.hostname) found.hostname ||= kernel.hostname();
  if (state.swap) found.swap ||= (await kernel.activeSwap()).length > 0 ? Swap.ENABLED : Swap.DISABLED;
  return found;
}

/** What is still declared wins. Packages are removed and not purged, and homes are kept, so no data goes. */
function undoing(
  state: HostProfileSpec,
  found: HostProfileSpec,
  accounts: ReadonlyMap<string, Account>,
): HostProfileSpec {
  const known = <T extends { state: number }>(entries: Record<string, T>): Record<string, T> =>
    Object.fromEntries(Object.entries(entries).filter(([, entry]) => entry.state !== 0));
  const stopped = (unit: string): boolean => found.services[unit]?.state === ServiceState.STOPPED;
  // A service that is about to stop is not restarted, nor asked whether it likes its files being gone.
  const files = Object.entries(known(found.files)).map(([path, file]) => [
    path,
    { ...file, restart: file.restart.filter((unit) => !stopped(unit)) },
  ]);
  // An account that was there before gets its shell back. If it has been removed since, it is not made again.
  const users = Object.entries(found.users).filter(
    ([name, user]) => user.state === Presence.ABSENT || accounts.has(name),
  );
  return {
    ...state,
    packages: { ...found.packages, ...state.packages },
    files: { ...Object.fromEntries(files), ...state.files },
    services: { ...known(found.services), ...state.services },
    users: { ...Object.fromEntries(users), ...state.users },
    sysctls: {
      ...Object.fromEntries(Object.entries(found.sysctls).filter(([, value]) => value !== "")),
      ...state.sysctls,
    },
    hostname: state.hostname || found.hostname,
    swap: state.swap || found.swap,
  };
}

/**
 * While the host is lent to a machine, notes how it finds each thing before that is first changed. When
 * the host is returned, those notes become its declared state. Resolves to the assignment to converge on.
 */
export async function underLoan(assignment: Assignment, system: HostSystem, stateDir: string): Promise<Assignment> {
  const { loan, returning, state = HostProfileSpec.create() } = assignment;
  const path = join(stateDir, "loan.binpb");
  const bytes = await unlessMissing(readFile(path));
  const stored = bytes && Assignment.decode(bytes);
  if (stored?.loan !== loan) await forgetOriginals(system);
  if (loan === "") return bytes ? rm(path).then(() => assignment) : assignment;
  const known = (stored?.loan === loan && stored.state) || HostProfileSpec.create();
  if (returning) return { ...assignment, state: undoing(state, known, await system.accounts.all()) };
  const encoded = Assignment.encode(
    Assignment.fromPartial({ loan, state: await observeNew(system, state, known) }),
  ).finish();
  if (!bytes?.equals(encoded)) await replaceFile(path, encoded);
  return assignment;
}
