import { status } from "@grpc/grpc-js";
import { type Entry, fromResource, type Kind } from "../../libs/api/kinds.js";
import { sleep } from "../../libs/base/waiting.js";
import { entryKey } from "../../libs/model/rules/world.js";
import { ApiError } from "../../libs/rpc/errors.js";
import { warn } from "../output/terminal.js";
import type { Api } from "./resources.js";

export type View = Readonly<{ all: ReadonlyMap<string, Entry>; changed: Entry[]; removed: Entry[] }>;
export type FollowQuery = Readonly<{ kinds: readonly Kind[]; project: string; labelSelector?: string }>;

/** The resources as they stand, first and then after each change. It outlasts restarts of the server. */
export async function* follow(api: Api, query: FollowQuery, signal: AbortSignal): AsyncGenerator<View> {
  const { project, labelSelector = "" } = query;
  const kinds = query.kinds.map(({ name }) => name);
  const key = ({ kind, resource }: Entry): string => entryKey(kind, resource.metadata);
  const all = new Map<string, Entry>();
  let resumeToken = "";
  let connected: boolean | undefined;
  while (!signal.aborted) {
    try {
      let changed: Entry[] = [];
      for await (const message of api.watchResources(
        { kinds, watch: { project, labelSelector, resumeToken } },
        signal,
      )) {
        connected = true;
        changed = changed.concat(message.changed.flatMap((item) => fromResource(item) ?? []));
        if (message.resumeToken === "") continue;
        // After a fresh start, whatever was not listed again has gone in the meantime.
        const listed = new Set(changed.map(key));
        const removed =
          resumeToken === ""
            ? [...all.values()].filter((entry) => !listed.has(key(entry)))
            : message.removed.flatMap((item) => fromResource(item) ?? []);
        for (const entry of removed) all.delete(key(entry));
        for (const entry of changed) all.set(key(entry), entry);
        resumeToken = message.resumeToken;
        yield { all, changed, removed };
        changed = [];
      }
    } catch (error) {
      const code = error instanceof ApiError ? error.code : undefined;
      const lost =
        code === status.UNAVAILABLE ||
        code === status.CANCELLED ||
        (code === status.INTERNAL && !(error as ApiError).reason);
      if (code === status.OUT_OF_RANGE) resumeToken = "";
      else if (!lost || connected === undefined) throw error;
      else if (connected) warn(["lost the connection to oakum; trying again"]);
      connected = false;
    }
    await sleep(500, signal);
  }
}
