import type { Event, ListEventsRequest } from "../../../libs/api/index.js";
import { eventKinds } from "../../../libs/api/kinds.js";
import { formatTime } from "../../../libs/base/text.js";
import { printMessage } from "../../../libs/model/manifest/print.js";
import { withServer } from "../../client/connect.js";
import { kindArgument } from "../../client/resources.js";
import { printData } from "../../output/formats.js";
import { printLines, printNote, table } from "../../output/terminal.js";
import type { SystemApi } from "../../sdk/client.js";
import type { EventsOptions } from "./command.js";

async function listAllEvents(system: SystemApi, query: Partial<ListEventsRequest>): Promise<Event[]> {
  const events: Event[] = [];
  let pageToken = "";
  do {
    const page = await system.listEvents({ ...query, pageToken });
    events.push(...page.items);
    pageToken = page.nextPageToken;
  } while (pageToken !== "");
  return events;
}

function eventRow({ time, subject, reason, actor, message }: Event): string[] {
  return [time ? formatTime(time) : "", `${subject?.kind} ${subject?.name}`, reason, actor, message];
}

export async function run(
  kindWord: string | undefined,
  name: string | undefined,
  { project, output }: EventsOptions,
): Promise<void> {
  const kind = kindWord ? kindArgument(kindWord, eventKinds).name : "";
  const events = await withServer("events", ({ system }) => listAllEvents(system, { project, kind, name }));

  if (output) printData({ items: events.map((event) => printMessage("oakum.system.v1.Event", event)) }, output);
  else if (events.length === 0) printNote("No events.");
  else printLines(table([["TIME", "RESOURCE", "EVENT", "BY", "MESSAGE"], ...events.map(eventRow)]));
}
