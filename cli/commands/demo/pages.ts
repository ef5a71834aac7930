import { get } from "node:http";
import { text } from "node:stream/consumers";

const TIMEOUT_MS = 10_000;

/** Fetches a page from one of the demo's hosts. Any status but 200 is an error. */
export function fetchPage(url: string): Promise<string> {
  return new Promise((resolve, reject) => {
    const request = get(url, { agent: false, signal: AbortSignal.timeout(TIMEOUT_MS) }, (response) => {
      if (response.statusCode === 200) {
        resolve(text(response));
      } else {
        // The body is discarded, so that the connection can close.
        response.resume();
        reject(new Error(`${url} answered ${response.statusCode}`));
      }
    });
    request.on("error", reject);
  });
}
