import { type Event, ListEventsRequest } from "../../libs/api/index.js";
import { kinds } from "../../libs/api/kinds.js";
import { sleep } from "../../libs/base/waiting.js";
import type { Api } from "../client/connect.js";

const MOST_REPAIRS = 500;
const POLL_EVERY_MS = 1_000;
/** The last page has no token after it and is read at every poll, so pages are small once the history has been read. */
const PAGE_SIZE = { history: 1_000, news: 50 };

/** The latest repairs of drift, newest first, after each poll. Events cannot be watched. */
export async function* followRepairs(api: Api, project: string, signal: AbortSignal): AsyncGenerator<Event[]> {
  const request = ListEventsRequest.fromPartial({ project, kind: kinds.host.name, pageSize: PAGE_SIZE.history });
  let repairs: Event[] = [];
  while (!signal.aborted) {
    const { items, nextPageToken } = await api.listEvents(request, signal);
    const fresh = items.filter(({ id, reason }) => reason === "DriftRepaired" && id > (repairs[0]?.id ?? 0));
    if (fresh.length > 0) repairs = [...fresh.reverse(), ...repairs].slice(0, MOST_REPAIRS);
    if (nextPageToken !== "") request.pageToken = nextPageToken;
    else {
      request.pageSize = PAGE_SIZE.news;
      yield repairs;
      await sleep(POLL_EVERY_MS, signal);
    }
  }
}
