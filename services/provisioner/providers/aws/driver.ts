import { AwsSettings } from "../../../../libs/api/index.js";
import { kinds, referenceTo } from "../../../../libs/api/kinds.js";
import type { DriverContext, ProviderAccess, ProviderDriver } from "../driver.js";
import { isRemote } from "../hub-reach.js";
import type { AwsBackend } from "./backend.js";
import type { AccessKey } from "./connection.js";
import { CreationLog } from "./creation-log.js";

async function readAccessKey({ provider, readSecret }: ProviderAccess): Promise<AccessKey | undefined> {
  const { id, secret } = provider.spec.aws?.accessKey ?? {};
  if (id === undefined || secret === undefined) return undefined;
  // A Secret that was made from a file often ends in a newline.
  return { accessKeyId: (await readSecret(id)).trim(), secretAccessKey: (await readSecret(secret)).trim() };
}

export function awsDriver({ store }: DriverContext): ProviderDriver {
  async function open(access: ProviderAccess): Promise<AwsBackend> {
    // The SDK takes a third of a second and 70 MB to load, so only an installation that uses it pays for it.
    const { AwsBackend } = await import("./backend.js");
    const { provider, owner } = access;
    return new AwsBackend({
      owner,
      settings: provider.spec.aws ?? AwsSettings.create(),
      zones: provider.spec.zones,
      accessKey: await readAccessKey(access),
      creations: new CreationLog(store, owner, referenceTo(kinds.provider, provider)),
    });
  }

  return {
    downloadsAgent: true,
    // A stand-in for AWS on this machine may start its instances here too.
    hasRemoteHosts: ({ aws }) => !aws?.endpoint || isRemote(new URL(aws.endpoint).hostname),
    open,
    async cleanUp(access, signal) {
      const backend = await open(access);
      await backend.cleanUp(signal);
    },
  };
}
