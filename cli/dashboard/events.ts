import { type Event, ListEventsRequest } from "../../libs/api/index.js";
import type { SystemApi } from "../sdk/client.js";

/**
 * The last page has no token that leads past it, so every poll reads it again. Pages are therefore kept small once the
 * history has been read.
 */
const PAGE_SIZE = { history: 1_000, recent: 50 };

export type EventQuery = Readonly<{ project: string; kind: string; name?: string; reason?: string; limit: number }>;

/** The latest events that match a query, newest first, and the token of the page to read next. */
export type EventTail = Readonly<{ events: readonly Event[]; pageToken: string }>;

/**
 * Returns `earlier` with the events that have been recorded since. The API cannot watch events and lists them only
 * oldest first, so this function pages through to the end.
 */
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
    const newEvents = items.filter((event) => event.id > newestId && (reason === undefined || event.reason === reason));
    if (newEvents.length > 0) events = [...newEvents.reverse(), ...events].slice(0, limit);

    if (nextPageToken === "") return { events, pageToken: request.pageToken };
    request.pageToken = nextPageToken;
  }
}
