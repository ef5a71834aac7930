// Reads from the output of `apt-get update` which sources have failed, and why.
import { groupBy } from "../../../../../../libs/base/order.js";
import type { Finished } from "../../../../../../libs/base/programs.js";
import { type DeadSource, isFlat, isSameSource, locationOf, type SourceAddress } from "../../host/package-sources.js";

/** On standard error, apt names a source either as `URL SUITE InRelease`, or by the URL of one of its files. */
const NAMED_SOURCE = /(?:^|[\s'])(cdrom:\/\/\[.*\]|[\w+.-]+:\/\S*) (\S*) (?:In)?Release\b/;
const NAMED_FILE = /(?:Failed to fetch|Release file for) (\S+)/;
const FILE_IN_SUITE =
  /^(.*)\/dists\/(.+?)\/(?:InRelease|Release|[^/]+\/(?:binary-|source\/|i18n\/|dep11\/|cnf\/|Contents-))/;
/** On standard output, `Err:3 URL SUITE InRelease` or `Err:3 URL SUITE/COMPONENT all Packages` precedes the cause. */
const FAILED_DOWNLOAD = /^Err:\d+ (cdrom:\/\/\[.*\]|\S+) (\S*) (.*)\n +(.*)/gm;
const END_OF_FULL_LIST = "E: Some index files failed to download";

/** Removes the user names and passwords from all URLs in a text. */
export function withoutLogins(text: string): string {
  return text.replace(/\/\/[^/\s]*@/g, "//");
}

function findNamedSource(message: string): SourceAddress | undefined {
  const file = NAMED_FILE.exec(message)?.[1];
  if (file === undefined) {
    const [, url, suite = ""] = NAMED_SOURCE.exec(message) ?? [];
    return url === undefined ? undefined : { url, suite };
  }
  const [, url, suite = ""] = FILE_IN_SUITE.exec(file) ?? [];
  if (url !== undefined) return { url, suite };
  // The file belongs to a flat repository, whose URL is the file's folder.
  return { url: file.replace(/(\/\.)?\/(by-hash\/.*|[^/]*)$/, ""), suite: "" };
}

/** A source is dead if an error names it. Its warnings, which come first, often say why. */
function parseErrors(stderr: string): DeadSource[] {
  const messages = [...stderr.matchAll(/^([EW]): (.*)/gm)].flatMap(([, level, text = ""]) => {
    const source = findNamedSource(text);
    return source ? { source, isError: level === "E", text: text.replace(/\s+/g, " ").replace(/[ .]*$/, "") } : [];
  });
  return [...groupBy(messages, ({ source }) => locationOf(source)).values()].flatMap((group) => {
    const error = group.find(({ isError }) => isError);
    const texts = [...new Set(group.map(({ text }) => text))];
    return error ? { ...error.source, message: texts.slice(0, 2).join("; ") } : [];
  });
}

function parseFailedDownloads(stdout: string): DeadSource[] {
  return [...stdout.matchAll(FAILED_DOWNLOAD)].map(([, url = "", place = "", file = "", message = ""]) => {
    const namesComponent = !isFlat(place) && !/^(In)?Release/.test(file);
    return { url, suite: namesComponent ? place.replace(/\/[^/]*$/, "") : place, message };
  });
}

/** Finds the sources that `apt-get update` could not read. `listed` are the sources that apt was given. */
export function parseDeadSources(
  { stdout, stderr }: Omit<Finished, "code">,
  listed: readonly SourceAddress[],
): DeadSource[] {
  const refused = parseErrors(withoutLogins(stderr));
  if (stderr.includes(END_OF_FULL_LIST)) return refused;

  // Once apt has refused a source, it leaves the other failures out of its errors.
  const dead = [...refused];
  for (const failed of parseFailedDownloads(withoutLogins(stdout))) {
    if (dead.some((source) => isSameSource(source, failed))) continue;
    // Here apt may name the server to which a refused source has redirected it.
    const isListed = listed.some((source) => isSameSource(source, failed));
    if (isListed || !refused.some(({ suite }) => suite === failed.suite)) dead.push(failed);
  }
  return dead;
}
