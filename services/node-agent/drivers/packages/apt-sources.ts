import { chmod, mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Repository } from "../../../../libs/api/index.js";
import { namesIn, readText, withScratch } from "../../../../libs/base/files.js";
import { OWN_FILE_HEADER, type OwnFile } from "../files/own-files.js";
import { APT_OPTIONS, unattended, versionsOf } from "./apt-commands.js";
import { type Environment, KEY_TIMEOUT_MS, REFRESH_TIMEOUT_MS, type Remote } from "./manager.js";

const SOURCES = "/etc/apt/sources.list.d";
const LISTS_STAY_FRESH_MS = 60_000;

export function sourceFile(name: string, { url, suite, components }: Repository, keyPath: string): OwnFile {
  const fields = {
    Types: "deb",
    URIs: url,
    Suites: suite || "./",
    Components: components.join(" "),
    "Signed-By": keyPath,
  };
  const lines = Object.entries(fields).flatMap(([field, value]) => (value ? `${field}: ${value}\n` : []));
  return { path: `${SOURCES}/oakum-${name}.sources`, content: OWN_FILE_HEADER + lines.join("") };
}

export const remote: Remote = {
  format: "deb",
  download: (url, proxy) =>
    withScratch(async (folder) => {
      const [path, options] = [join(folder, "file"), ["-oAPT::Sandbox::User=root", "-oAcquire::Retries=0"]];
      await unattended(["/usr/lib/apt/apt-helper", ...options, "download-file", url, path], proxy, KEY_TIMEOUT_MS);
      return readFile(path);
    }),
  offers: (names, source, proxy) =>
    withScratch(async (folder) => {
      // apt fetches and verifies as a user of its own.
      await chmod(folder, 0o755);
      await mkdir(join(folder, "lists/partial"), { recursive: true });
      const options = [`-oDir::State::Lists=${folder}/lists`, "-oDir::Cache::pkgcache=", "-oDir::Cache::srcpkgcache="];
      if (source) {
        await writeFile(
          join(folder, "only.sources"),
          sourceFile(source.name, source.repository, source.keyPath).content,
        );
        options.push("-oDir::Etc::SourceList=/dev/null", `-oDir::Etc::SourceParts=${folder}`);
      }
      await unattended(["apt-get", ...APT_OPTIONS, ...options, "--error-on=any", "update"], proxy, REFRESH_TIMEOUT_MS);
      const offers = new Map<string, string[]>();
      for (const name of names) offers.set(name, await versionsOf(name, options));
      return offers;
    }),
  async isListed(url) {
    const theirs = (await namesIn(SOURCES)).filter((name) => /^(?!oakum-).*\.(list|sources)$/.test(name));
    const bare = (word: string): string => word.replace(/\/$/, "");
    for (const path of ["/etc/apt/sources.list", ...theirs.map((name) => join(SOURCES, name))]) {
      const entries = ((await readText(path)) ?? "").replace(/#.*/g, "").split("\n\n");
      const words = entries.flatMap((entry) => (/^Enabled: *no/im.test(entry) ? [] : entry.split(/\s+/)));
      if (words.map(bare).includes(bare(url))) return true;
    }
    return false;
  },
};

/** The package lists that apt keeps of the host's sources. */
export class AptLists {
  #refreshedAtMs = Number.NEGATIVE_INFINITY;

  async refresh(proxy: Environment): Promise<void> {
    this.#refreshedAtMs = Number.NEGATIVE_INFINITY;
    await unattended(["apt-get", ...APT_OPTIONS, "--error-on=any", "update"], proxy, REFRESH_TIMEOUT_MS);
    this.#refreshedAtMs = performance.now();
  }

  /** Comes before each install. Lists that were fetched a moment ago are used as they are. */
  async ensureFresh(proxy: Environment): Promise<void> {
    if (performance.now() - this.#refreshedAtMs > LISTS_STAY_FRESH_MS) await this.refresh(proxy);
  }
}
