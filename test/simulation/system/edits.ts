// The edits that a user makes, with the mistakes among them.
import type { Dice } from "../../support/dice.js";
import { editedShape } from "../shapes.js";
import { FLAWS } from "./web-service.js";

const workersOf = (cluster) => [...cluster.workers.deployments, ...cluster.workers.pools];

/** Returns the shape with its profile corrected. */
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

/** An edit that the user means. The amounts keep it small: one minor or two, and no control plane of five. */
const intended = (what: string) => (shape, dice: Dice) => ({
  shape: editedShape(shape, { what, amount: dice.pick([0, 10, 15, 25, 40, 1]) }),
  // A user who is asked to confirm an edit sometimes thinks better of it.
  wouldConfirm: !dice.oneIn(4),
});

/**
 * Each edit returns the next shape, whether the user would confirm what it destroys, and perhaps a typo in its files.
 */
export const EDITS = {
  upgrade: intended("upgrade"),
  scale: intended("scale"),
  controlPlane: intended("controlPlane"),
  resize: intended("resize"),
  settings: intended("settings"),
  drop: intended("drop"),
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
    typo: (classSpec) => Object.assign(classSpec.workers.deployments, { profiles: ["wbe"] }),
  }),
  "replicas left out": (shape) => ({
    shape,
    typo(_classSpec, cluster) {
      for (const group of workersOf(cluster)) group.replicas = undefined;
    },
  }),
};

/** These are drawn more often than the rest. */
const FREQUENT = ["upgrade", "a new config", "a bad config", "a bad config", "a misspelt package"];

export const drawEdit = (dice: Dice): string => dice.pick([...Object.keys(EDITS), ...FREQUENT]);
