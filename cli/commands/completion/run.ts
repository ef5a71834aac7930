import { COMPLETION_SCRIPTS } from "./scripts.js";

export function run(shell: keyof typeof COMPLETION_SCRIPTS): void {
  process.stdout.write(COMPLETION_SCRIPTS[shell]);
}
