import type { IncomingMessage, ServerResponse } from "node:http";
import { join } from "node:path";
import { kinds } from "../../../../libs/api/kinds.js";
import { messageOf } from "../../../../libs/base/errors.js";
import { cacheDir } from "../../../../libs/base/folders.js";
import { sleep } from "../../../../libs/base/waiting.js";
import { mirroredSources } from "../../../../libs/debian/sources.js";
import { capabilitiesOf } from "../../../../libs/model/providers/index.js";
import type { ServiceContext } from "../../../../libs/server/process/service.js";
import { readSecretEntry } from "../../../../libs/server/secret-entries.js";
import { DebianMirror } from "./debian.js";
import { KubernetesMirror, type MirrorProjects } from "./kubernetes.js";
import { imagesPassword } from "./paths.js";

const PRUNE_EVERY_MS = 3_600_000;

export interface Mirrors {
  serve(request: IncomingMessage, response: ServerResponse): Promise<void>;
  keepPruned(signal: AbortSignal): Promise<void>;
}

/** The mirrors ask for no identity, and only `local` hosts need them. So they are off without such a Provider. */
export function hubMirrors(context: ServiceContext): Mirrors {
  const { store, installation, dataDir, log } = context;

  async function needsMirrors(project: string): Promise<boolean> {
    return (await store.all(kinds.provider, project)).some(({ spec }) => capabilitiesOf(spec).needsHubMirrors);
  }

  async function anyProjectNeedsMirrors(): Promise<boolean> {
    for (const { metadata } of await store.all(kinds.project, "")) {
      if (await needsMirrors(metadata.name)) return true;
    }
    return false;
  }

  const projects: MirrorProjects = {
    async sourcesOf(name) {
      const project = (await needsMirrors(name)) ? await store.get(kinds.project, "", name) : undefined;
      return project && (project.spec.kubernetes ?? {});
    },
    secretEntry: (project, key) => readSecretEntry(context, project, key),
    imagesPassword: (project) => imagesPassword(installation.keyring, project),
  };
  const debian = new DebianMirror(join(cacheDir(), "mirror"), mirroredSources, log, anyProjectNeedsMirrors);
  // Its files stay in the data folder, as they may be images that only one project may see.
  const kubernetes = new KubernetesMirror(join(dataDir, "mirror"), projects, log);

  return {
    serve: (request, response) =>
      (KubernetesMirror.serves(request.url ?? "") ? kubernetes : debian).serve(request, response),
    async keepPruned(signal): Promise<void> {
      while (!signal.aborted) {
        for (const mirror of [debian, kubernetes]) {
          await mirror
            .prune(Date.now())
            .catch((error: unknown) => log.warn({ error: messageOf(error) }, "cannot prune the mirror"));
        }
        await sleep(PRUNE_EVERY_MS, signal);
      }
    },
  };
}
