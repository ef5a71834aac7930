import type { ListeningPort } from "./listeners.js";
import type { PublishedPort } from "./published-ports.js";

/** What the drivers need of nftables. */
export interface PacketFilter {
  /** Lists a table, by default the firewall's, as the kernel has it. It resolves to undefined if there is none. */
  listing(table?: string): Promise<string | undefined>;
  /** Applies the whole script or none of it. */
  load(script: string): Promise<void>;
  /** Has the file loaded after the delay, even if this process is dead by then. Resolves to a cancel function. */
  loadLater(path: string, delayMs: number): Promise<() => Promise<void>>;
  listeners(): Promise<ListeningPort[]>;
  publishedPorts(): Promise<PublishedPort[]>;
  /** Resolves to a warning for each other firewall that can overrule this one. */
  competingFirewalls(): Promise<string[]>;
}
