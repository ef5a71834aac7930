import { type Event, ListEventsRequest } from "../../libs/api/index.js";
import type { SystemApi } from "../sdk/client.js";

/** The last page has no token after it and is read every time, so pages are small once the history has been read. */
const PAGE_SIZE = { history: 1_000, recent: 50 };

export type EventQuery = Readonly<{ project: string; kind: string; name?: string; reason?: string; limit: number }>;

/** The latest events that match a query, newest first, and where to read on. */
export type EventTail = Readonly<{ events: readonly Event[]; pageToken: string }>;

/** Adds what has happened since `earlier`. Events cannot be watched, and are only listed oldest first. */
export async function readEventTail(
  api: SystemApi,
  query: EventQuery,
  earlier: EventTail | undefined,
  signal?: AbortSignal,
): Promise<EventTail> {
  const { project, kind, name, reason, limit } = query;
  const pageSize = earlier ? PAGE_SIZE.recent : PAGE_SIZE.history;
  const request = ListEventsRequest.fromPartial({ project, kind, name, pageSize, pageToken: earlier?.pageToken });
  let events = earlier?.events ?? [];
  for (;;) {
    const { items, nextPageToken } = await api.listEvents(request, { signal });
    const newestId = events[0]?.id ?? 0;
    const fresh = items.filter((event) => event.id > newestId && (reason === undefined || event.reason === reason));
    if (fresh.length > 0) events = [...fresh.reverse(), ...events].slice(0, limit);
    if (nextPageToken === "") return { events, pageToken: request.pageToken };
    request.pageToken = nextPageToken;
  }
}
