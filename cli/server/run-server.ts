// Runs a server in the foreground, and tells systemd how it is doing if that has started it with `Type=notify`.
import { messageOf } from "../../libs/base/errors.js";
import { printable } from "../../libs/base/escape.js";
import { run } from "../../libs/base/programs.js";
import { untilAborted } from "../../libs/base/waiting.js";
import { print, warn } from "../output/terminal.js";
import { Cleanup, stopSignal } from "./cleanup.js";

type StartServer = (cleanup: Cleanup, stop: AbortSignal) => Promise<string>;

/** Node cannot write to a Unix socket for datagrams, so systemd's own program sends the message. */
async function notifySystemd(socket: string | undefined, status: string, ...flags: string[]): Promise<void> {
  if (!socket) return;
  try {
    await run(["systemd-notify", `--status=${printable(status)}`, ...flags], { env: { NOTIFY_SOCKET: socket } });
  } catch (error) {
    warn([`cannot report to systemd: ${messageOf(error)}`]);
  }
}

/** Calls `start`, which resolves to the server's address, and keeps the server running until a signal stops it. */
export async function runServer(start: StartServer): Promise<void> {
  // The programs that oakum starts must not report in its name.
  const socket = process.env.NOTIFY_SOCKET;
  delete process.env.NOTIFY_SOCKET;

  const stop = stopSignal();
  try {
    await Cleanup.around(async (cleanup) => {
      const readyLine = `oakum is ready on ${await start(cleanup, stop)}`;
      print(readyLine);
      await notifySystemd(socket, readyLine, "--ready");
      await untilAborted(stop);
    });
    await notifySystemd(socket, "oakum has stopped");
  } catch (error) {
    await notifySystemd(socket, `error: ${messageOf(error)}`);
    throw error;
  }
}
