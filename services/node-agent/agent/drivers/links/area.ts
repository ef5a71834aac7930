import { Link, Presence } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { type HostArea, presentKeys, restoreDeclarable, unrecordedKeys } from "../area.js";
import { type Driver, type DriverPlan, missingTargets, planEach, type Step } from "../driver.js";
import { keepOriginal, type OriginalsSystem } from "../files/originals.js";
import { type Paths, pathsBackend } from "../files/paths.js";
import type { BaseSystem } from "../host/base-system.js";
import { stepWithReactions } from "../services/reactions.js";

type Links = Record<string, Link>;

async function planLink(paths: Paths, path: string, { state, target, force }: Link): Promise<Step | undefined> {
  const observed = await paths.observe(path);
  if (state === Presence.ABSENT) {
    if (observed && observed.type !== "link")
      throw new Error("it is not a link; declare it under files or directories");
    return observed && { action: "remove", target: path, detail: "", apply: () => paths.removeLink(path) };
  }

  if (observed?.type === "file" && !force) throw new Error("it is a file; move it away, or set force to replace it");
  if (observed?.type === "directory" || observed?.type === "other")
    throw new Error("it is a directory or a device, which oakum never replaces; move it away");
  if (observed?.target === target) return undefined;

  async function apply(): Promise<void> {
    if (!force && !(await paths.leadsSomewhere(path, target))) {
      throw new Error(`${target} does not exist; correct it, or set force to link to it all the same`);
    }
    await paths.writeLink(path, target);
  }
  if (observed === undefined) return { action: "create", target: path, detail: `to ${target}`, apply };
  return { action: "change", target: path, detail: `${observed.target ?? "a file"} → ${target}`, apply };
}

function linksDriver(system: BaseSystem): Driver {
  const paths = system.open(pathsBackend);
  return {
    area: "link",
    async plan(goal): Promise<DriverPlan> {
      const { links } = goal.state;
      const plan = await planEach(links, async (path, link) => {
        const step = await planLink(paths, path, link);
        return (
          step &&
          stepWithReactions(system, goal, { step, reactions: link, declaration: (state) => entryOf(state.links, path) })
        );
      });
      return { ...plan, missing: missingTargets(plan, "create"), watched: Object.keys(links) };
    },
  };
}

/** A link or a file that was there before comes back from its copy, so its state is left unspecified. */
async function recordLinks(system: BaseSystem & OriginalsSystem, declared: Links, recorded: Links): Promise<Links> {
  const links = { ...recorded };
  for (const path of unrecordedKeys(declared, recorded)) {
    const observed = await system.open(pathsBackend).observe(path);
    const { restart = [], reload = [] } = declared[path] ?? {};
    if (observed) await keepOriginal(system, path, { restart, reload });
    links[path] = Link.fromPartial(observed ? {} : { state: Presence.ABSENT, restart, reload });
  }
  return links;
}

export const linksArea: HostArea<Links, BaseSystem & OriginalsSystem> = {
  pipeline: "software",
  createDrivers: (system) => [linksDriver(system)],
  onFailedTrial: "revert",
  baseline: { record: recordLinks, restore: restoreDeclarable },
  leftovers: (declared) => ({ link: presentKeys(declared) }),
};
