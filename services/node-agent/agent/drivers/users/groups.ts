import { type LocalGroup, Presence } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { type Driver, type DriverPlan, planEach, type Step } from "../driver.js";
import type { UserSystem } from "./account-store.js";
import { NewAccounts } from "./new-accounts.js";

type GroupPlanning = Readonly<{ system: UserSystem; existing: ReadonlyMap<string, number>; newAccounts: NewAccounts }>;

async function planGroup(
  { system: { accounts }, existing, newAccounts }: GroupPlanning,
  name: string,
  { state, gid, system }: LocalGroup,
): Promise<Step | undefined> {
  const actualId = existing.get(name);
  if (state === Presence.ABSENT) {
    if (actualId === undefined) return undefined;
    return {
      action: "remove",
      target: name,
      detail: "",
      waves: (profile) => entryOf(profile.groups, name),
      apply: () => accounts.removeGroup(name),
    };
  }

  if (actualId !== undefined) {
    if (gid === undefined || gid === actualId) return undefined;
    // Renumbering a group would leave its files to whichever group gets the old number.
    const remedy = `declare that, or run \`groupmod --gid ${gid} ${name}\` and chgrp its files`;
    throw new Error(`it has the gid ${actualId}, and oakum renumbers no group; ${remedy}`);
  }

  if (gid === undefined)
    return {
      action: "create",
      target: name,
      detail: "",
      apply: () => newAccounts.createGroup(name, { isSystem: system }),
    };
  const [holder] = [...existing].find(([, id]) => id === gid) ?? [];
  if (holder !== undefined) throw new Error(`the gid ${gid} belongs to ${holder}; choose another`);
  return { action: "create", target: name, detail: `gid ${gid}`, apply: () => accounts.createGroup(name, gid) };
}

/** Makes and removes local groups. Their members are declared with the users. */
export function groupsDriver(system: UserSystem): Driver {
  return {
    area: "group",
    async plan({ state }): Promise<DriverPlan> {
      const names = Object.keys(state.groups);
      if (names.length === 0) return { steps: [] };
      const existing = await system.accounts.groups();
      const planning = { system, existing, newAccounts: new NewAccounts(system, state) };
      const plan = await planEach(state.groups, (name, group) => planGroup(planning, name, group));
      return { ...plan, missing: names.filter((name) => !existing.has(name)), watched: ["/etc/group"] };
    },
  };
}
