import type { Listener } from "./listeners.js";
import type { PublishedPort } from "./published-ports.js";

export interface PacketFilter {
  /** A table, by default the firewall's, as the kernel has it. Undefined if there is none. */
  listing(table?: string): Promise<string | undefined>;
  /** Applies the whole script or none of it. */
  load(script: string): Promise<void>;
  /** Has the file loaded after the delay, even if this process is dead by then. Resolves to what calls that off. */
  loadLater(path: string, delayMs: number): Promise<() => Promise<void>>;
  listeners(): Promise<Listener[]>;
  publishedPorts(): Promise<PublishedPort[]>;
  /** A warning for each other firewall that can overrule this one. */
  rivals(): Promise<string[]>;
}
