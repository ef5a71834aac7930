import { get } from "node:http";
import { text } from "node:stream/consumers";
import type { Machine } from "../../../libs/api/index.js";
import type { Whole } from "../../../libs/api/kinds.js";

export function fetchPage(url: string): Promise<string> {
  return new Promise((resolve, reject) => {
    get(url, { agent: false, signal: AbortSignal.timeout(10_000) }, (response) => {
      if (response.statusCode === 200) resolve(text(response));
      else reject(new Error(`${url} answered ${response.resume().statusCode}`));
    }).on("error", reject);
  });
}

/** One line for a machine: what its web server really answers. */
export async function describePage({ metadata, status }: Whole<Machine>): Promise<string> {
  if (status.simulated) return `${metadata.name} (simulated): converged, with no real server to fetch a page from`;
  const url = `http://${status.addresses[0]}/`;
  return `${metadata.name} ${url} ${(await fetchPage(url)).trimEnd()}`;
}
