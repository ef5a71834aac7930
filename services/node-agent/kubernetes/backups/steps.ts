import type { Step } from "../step.js";

export const snapshot: Step = () => Promise.reject(new Error("this agent takes no snapshots"));
export const restore: Step = () => Promise.reject(new Error("this agent restores no snapshots"));
