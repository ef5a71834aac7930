import type { Command } from "commander";

export function addClusterBackupCommands(_program: Command): void {}
