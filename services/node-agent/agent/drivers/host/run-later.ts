import { randomBytes } from "node:crypto";
import { run, tryRun } from "../../../../../libs/base/programs.js";

/** Has systemd run a program after the delay, even if this process is dead by then. Resolves to a cancel function. */
export async function runLater(
  purpose: string,
  argv: readonly string[],
  delayMs: number,
): Promise<() => Promise<void>> {
  const unit = `${purpose}-${randomBytes(4).toString("hex")}`;
  const timer = [`--on-active=${delayMs}ms`, "--timer-property=AccuracySec=100ms"];
  await run(["systemd-run", "--quiet", "--collect", `--unit=${unit}`, ...timer, ...argv]);
  return async () => {
    await tryRun(["systemctl", "stop", `${unit}.timer`]);
  };
}
