import type { Pass } from "./pass.js";

export function planAddons(_pass: Pass): void {}
