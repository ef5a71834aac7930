import type { Socket } from "node:net";

const CHECK_EVERY_MS = 5_000;
/**
 * Agents ping every 20 s. Silence is counted in checks and not in time, so that a pause of this process closes nothing.
 */
const MAX_SILENT_CHECKS = 7;

/**
 * Closes connections on which nothing arrives. Agents ping already, and pinging ten thousand of them too would double
 * their cost.
 */
export class SilenceWatch {
  readonly #watched = new Map<Socket, { bytesRead: number; silentChecks: number }>();
  #timer: NodeJS.Timeout | undefined;

  add(socket: Socket): void {
    this.#watched.set(socket, { bytesRead: 0, silentChecks: 0 });
    this.#timer ??= setInterval(() => this.#check(), CHECK_EVERY_MS).unref();
  }

  #check(): void {
    for (const [socket, seen] of this.#watched) {
      const { bytesRead } = socket;
      seen.silentChecks = bytesRead === seen.bytesRead ? seen.silentChecks + 1 : 0;
      seen.bytesRead = bytesRead;
      if (seen.silentChecks >= MAX_SILENT_CHECKS) socket.destroy();
      if (socket.destroyed) this.#watched.delete(socket);
    }
    if (this.#watched.size > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }
}
