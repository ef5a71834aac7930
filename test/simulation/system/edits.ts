// The edits that a user makes, with the mistakes among them.
import type { Dice } from "../../support/dice.js";
import { edited } from "../shapes.js";
import { FLAWS } from "./web-service.js";

const workersOf = (cluster) => [...cluster.workers.deployments, ...cluster.workers.pools];

/** The shape with a profile that works. */
export const corrected = (shape) => ({
  ...shape,
  edition: shape.edition + Number(shape.flaw !== undefined),
  flaw: undefined,
  hasMisspeltPackage: false,
});

export const isFailing = (shape): boolean => Boolean(shape.flaw || shape.hasMisspeltPackage);

function renamed(shape, dice: Dice) {
  const next = structuredClone(shape);
  const group = dice.pick(next.groups);
  if (group) group.name += "x";
  return next;
}

/** The amounts make a small change: one minor or two, and no control plane of five. */
const meant = (what: string) => (shape, dice: Dice) => ({
  shape: edited(shape, { what, amount: dice.pick([0, 10, 15, 25, 40, 1]) }),
  // A user who is asked to confirm an edit sometimes thinks better of it.
  wouldConfirm: !dice.oneIn(4),
});

/** Each gives the next shape, whether the user would confirm what it destroys, and a slip in writing it down. */
export const EDITS = {
  upgrade: meant("upgrade"),
  scale: meant("scale"),
  controlPlane: meant("controlPlane"),
  resize: meant("resize"),
  settings: meant("settings"),
  drop: meant("drop"),
  rename: (shape, dice: Dice) => ({ shape: renamed(shape, dice), wouldConfirm: true }),
  "a new config": (shape) => ({ shape: { ...shape, edition: shape.edition + 1, flaw: undefined } }),
  "one more profile": (shape) => ({ shape: { ...shape, extraProfiles: (shape.extraProfiles ?? 0) + 1 } }),
  "a bad config": (shape, dice: Dice) => ({
    shape: { ...shape, edition: shape.edition + 1, flaw: dice.pick(FLAWS), onlyOnSome: dice.oneIn(3) },
  }),
  "a misspelt package": (shape) => ({ shape: { ...shape, hasMisspeltPackage: true } }),
  "a misspelt group": (shape, dice: Dice) => ({ shape: renamed(shape, dice) }),
  "a misspelt profile": (shape) => ({
    shape,
    slip: (pattern) => Object.assign(pattern.workers.deployments, { profiles: ["wbe"] }),
  }),
  "replicas left out": (shape) => ({
    shape,
    slip(_pattern, cluster) {
      for (const group of workersOf(cluster)) group.replicas = undefined;
    },
  }),
};

const FREQUENT = ["upgrade", "a new config", "a bad config", "a bad config", "a misspelt package"];

export const drawEdit = (dice: Dice): string => dice.pick([...Object.keys(EDITS), ...FREQUENT]);
