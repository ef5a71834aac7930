import type { Socket } from "node:net";

const LOOK_EVERY_MS = 5_000;
/** Counted in looks, so that a pause of this process is not held against its peers. Agents ping every 20 s. */
const MAX_SILENT_LOOKS = 7;

/** Closes connections on which nothing arrives. Pinging ten thousand peers that ping already would double their cost. */
export class SilenceWatch {
  readonly #watched = new Map<Socket, { bytesRead: number; silentLooks: number }>();
  #timer: NodeJS.Timeout | undefined;

  add(socket: Socket): void {
    this.#watched.set(socket, { bytesRead: 0, silentLooks: 0 });
    this.#timer ??= setInterval(() => this.#look(), LOOK_EVERY_MS).unref();
  }

  #look(): void {
    for (const [socket, seen] of this.#watched) {
      const { bytesRead } = socket;
      seen.silentLooks = bytesRead === seen.bytesRead ? seen.silentLooks + 1 : 0;
      seen.bytesRead = bytesRead;
      if (seen.silentLooks >= MAX_SILENT_LOOKS) socket.destroy();
      if (socket.destroyed) this.#watched.delete(socket);
    }
    if (this.#watched.size > 0) return;
    clearInterval(this.#timer);
    this.#timer = undefined;
  }
}
