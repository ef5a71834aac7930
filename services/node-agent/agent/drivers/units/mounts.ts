// Each mount is a unit of systemd. /etc/fstab is left alone, because a mistake there can keep a host from booting.
import { Mount, Presence } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { type HostArea, presentKeys, restoreDeclarable, unrecordedKeys } from "../area.js";
import {
  type DeclarationSelector,
  type Driver,
  type DriverPlan,
  missingTargets,
  planEach,
  type Step,
} from "../driver.js";
import { pathsBackend } from "../files/paths.js";
import type { HostBackend } from "../host/backend.js";
import type { BaseSystem } from "../host/base-system.js";
import { UNIT_FOLDER } from "../host/boot-unit.js";
import { isInPlace, type OwnFile, ownPaths, removeOwnFile, writeOwnFile } from "../host/own-files.js";
import type { UnitStatus } from "../host/unit-status.js";
import { type MountPoint, readMounts } from "../mounts.js";
import { watchUnits } from "../services/unit-watches.js";
import { escapePath, literalValue, unitFile } from "./unit-files.js";

type Mounts = Record<string, Mount>;

/** One declared mount, and how the host stands with it. */
type MountWork = Readonly<{
  system: BaseSystem;
  path: string;
  mount: Mount;
  unit: string;
  status: UnitStatus;
  isOwned: boolean;
}>;

const AREA = "mount";
/** The kernel prints other options in forms of its own, so only these are compared with what is mounted. */
const COMPARED_OPTIONS = ["ro", "noexec", "nosuid", "nodev"];
/** Nothing of value is lost when these are covered. */
const SCRATCH_FOLDERS = ["/tmp", "/var/tmp"];

const mountTableBackend: HostBackend<() => Promise<MountPoint[]>> = {
  real: () => readMounts,
  simulated: () => async () => [],
};

const unitOf = (path: string): string => `${escapePath(path)}.mount`;

function declarationOf(path: string): DeclarationSelector {
  return (state) => entryOf(state.mounts, path);
}

/** Given the path of a device, systemd waits for it at boot. It would not wait for a name such as `LABEL=data`. */
function pathOfSource(source: string): string {
  return source.replace(
    /^(LABEL|UUID|PARTLABEL|PARTUUID)=([\w.-]+)$/,
    (_, tag: string, name: string) => `/dev/disk/by-${tag.toLowerCase()}/${name}`,
  );
}

function fileOf({ path, unit, mount: { source, type, options } }: MountWork): OwnFile {
  return unitFile(unit, {
    Mount: {
      What: literalValue(pathOfSource(source)),
      Where: literalValue(path),
      Type: type,
      Options: literalValue(options.join(",")),
    },
    // A mount that fails at boot must not keep the host from starting, so it is wanted and not required.
    Install: { WantedBy: "multi-user.target" },
  });
}

async function writeUnit(work: MountWork): Promise<void> {
  await writeOwnFile(work.system, AREA, fileOf(work));
  await work.system.services.reload();
}

/** The unit is enabled only once it has worked. */
async function mountNow(work: MountWork): Promise<void> {
  const { system, unit, mount } = work;
  const source = pathOfSource(mount.source);
  // systemd would wait a minute and a half for a device that does not come.
  const isMissing = source.startsWith("/dev/") && !(await system.open(pathsBackend).leadsSomewhere("/", source));
  if (isMissing) throw new Error(`this host has no device ${source}`);
  await writeUnit(work);
  await system.services.act("start", unit);
  await system.services.act("enable", unit);
}

function removalStep({ system, path, unit, status }: MountWork): Step {
  async function apply(): Promise<void> {
    if (status.run) await system.services.act("stop", unit);
    if (status.enabled) await system.services.act("disable", unit);
    await removeOwnFile(system, AREA, `${UNIT_FOLDER}/${unit}`);
    await system.services.reload();
  }
  return { action: "unmount", target: path, detail: "", disruption: status.run && declarationOf(path), apply };
}

async function planNewMount(work: MountWork): Promise<Step> {
  const { system, path, mount, isOwned } = work;
  const wouldHide = !isOwned && !SCRATCH_FOLDERS.includes(path) && !(await system.open(pathsBackend).isEmpty(path));
  if (wouldHide) throw new Error("the directory is not empty, and a mount would hide what is in it; move that away");
  return {
    action: "mount",
    target: path,
    detail: `${mount.source} (${mount.type})`,
    waves: declarationOf(path),
    apply: () => mountNow(work),
  };
}

/** Whether oakum's unit is for another source or type, which no remount can change. */
async function hasOtherSource(work: MountWork): Promise<boolean> {
  const { path, content } = fileOf(work);
  const sourceLines = (text: string): string => text.match(/^(What|Type)=.*/gm)?.join() ?? "";
  const written = sourceLines((await work.system.files.read(path))?.toString() ?? "");
  return written !== "" && written !== sourceLines(content);
}

function isOfType({ type: actual }: MountPoint, { type }: Mount): boolean {
  return ["none", "auto"].includes(type) || actual.startsWith(type.replace(/\d$/, ""));
}

async function planMountedOne(work: MountWork): Promise<Step | undefined> {
  const { system, path, mount, unit, status, isOwned } = work;
  const step = { target: path, disruption: declarationOf(path) };
  if (isOwned && (await hasOtherSource(work))) {
    const apply = (): Promise<void> => system.services.act("stop", unit).then(() => mountNow(work));
    return { ...step, action: "replace", detail: `by ${mount.source} (${mount.type})`, apply };
  }

  const mounted = (await system.open(mountTableBackend)()).findLast(({ point }) => point === path);
  if (mounted && !isOfType(mounted, mount))
    throw new Error(`a file system of the type ${mounted.type} is mounted there; unmount it`);
  const hasLostOption = COMPARED_OPTIONS.some(
    (option) => mount.options.includes(option) && mounted?.options.includes(option) === false,
  );
  if (isOwned && !hasLostOption && (await isInPlace(system.files, fileOf(work)))) {
    return status.enabled
      ? undefined
      : { action: "enable", target: path, detail: "", apply: () => system.services.act("enable", unit) };
  }

  async function apply(): Promise<void> {
    // The note makes the remount a step of its own if it fails here, when the unit's file no longer differs.
    await system.notes.add("pendingReloads", [unit]);
    await writeUnit(work);
    await system.services.act("enable", unit);
    await system.services.act("reload", unit);
    await system.notes.remove("pendingReloads", [unit]);
  }
  return { ...step, action: "remount", detail: mount.options.join(",") || "with the default options", apply };
}

async function planMount(work: MountWork): Promise<Step | undefined> {
  const { system, mount, status, isOwned } = work;
  if (mount.state === Presence.ABSENT) {
    if (status.run && !isOwned) throw new Error("oakum has not mounted it; unmount it, and take it out of /etc/fstab");
    return isOwned ? removalStep(work) : undefined;
  }
  if (!system.services.available())
    throw new Error("systemd does not run on this host; remove the mount from the profile");
  return status.run ? planMountedOne(work) : planNewMount(work);
}

/** A mount that is no longer declared stays, because a line that was deleted by mistake must not take data away. */
function mountsDriver(system: BaseSystem): Driver {
  const { services, notes } = system;
  return {
    area: AREA,
    async plan({ state: { mounts } }): Promise<DriverPlan> {
      const paths = Object.keys(mounts);
      const statuses = await services.observe(paths.map(unitOf));
      const plan = await planEach(mounts, (path, mount) => {
        const unit = unitOf(path);
        const isOwned = ownPaths(notes, AREA).includes(`${UNIT_FOLDER}/${unit}`);
        return planMount({ system, path, mount, unit, status: statuses[paths.indexOf(path)] ?? {}, isOwned });
      });
      const units = paths.map((path, index) => ({ name: unitOf(path), status: statuses[index] ?? {} }));
      const { watched, polledUnits } = watchUnits(services, units);
      return {
        ...plan,
        missing: missingTargets(plan, "mount", "replace"),
        watched: [...watched, ...units.map(({ name }) => `${UNIT_FOLDER}/${name}`)],
        polledUnits,
      };
    },
  };
}

/** What was mounted before stays mounted, so its state is left unspecified. */
async function recordMounts({ services }: BaseSystem, declared: Mounts, recorded: Mounts): Promise<Mounts> {
  const paths = unrecordedKeys(declared, recorded);
  const statuses = await services.observe(paths.map(unitOf));
  const found = paths.map((path, index) => [
    path,
    Mount.fromPartial(statuses[index]?.run ? {} : { state: Presence.ABSENT }),
  ]);
  return { ...recorded, ...Object.fromEntries(found) };
}

export const mountsArea: HostArea<Mounts> = {
  pipeline: "software",
  createDrivers: (system) => [mountsDriver(system)],
  onFailedTrial: "revert",
  baseline: { record: recordMounts, restore: restoreDeclarable },
  leftovers: (declared) => ({ mount: presentKeys(declared) }),
};
