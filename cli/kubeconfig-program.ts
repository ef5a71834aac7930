import type { Command } from "commander";

export function addKubeconfigCommand(_program: Command): void {}
