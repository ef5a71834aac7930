import { type Event, ListEventsRequest } from "../../libs/api/index.js";
import { eventKinds } from "../../libs/api/kinds.js";
import { formatTime } from "../../libs/base/text.js";
import { printMessage } from "../../libs/model/manifest/print.js";
import { type ProjectOptions, withApi } from "../client/connect.js";
import { kindArgument } from "../client/resources.js";
import { type OutputOptions, printData } from "../output/formats.js";
import { print, table, tell } from "../output/terminal.js";

export async function events(
  word: string | undefined,
  name: string | undefined,
  options: ProjectOptions & OutputOptions,
): Promise<void> {
  const request = ListEventsRequest.fromPartial({
    project: options.project,
    kind: word && kindArgument(word, eventKinds).name,
    name,
  });
  const all: Event[] = [];
  await withApi("events", async (api) => {
    do {
      const page = await api.listEvents(request);
      all.push(...page.items);
      request.pageToken = page.nextPageToken;
    } while (request.pageToken !== "");
  });

  if (options.output)
    return printData({ items: all.map((event) => printMessage("oakum.system.v1.Event", event)) }, options.output);
  if (all.length === 0) return tell("No events.");
  const rows = all.map(({ time, subject, reason, actor, message }) => [
    time ? formatTime(time) : "",
    `${subject?.kind} ${subject?.name}`,
    reason,
    actor,
    message,
  ]);
  for (const line of table([["TIME", "RESOURCE", "EVENT", "BY", "MESSAGE"], ...rows])) print(line);
}
