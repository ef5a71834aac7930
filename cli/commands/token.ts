import { CreateJoinTokenRequest } from "../../libs/api/index.js";
import { toDuration } from "../../libs/api/units.js";
import { printMessage } from "../../libs/model/manifest/print.js";
import { type ProjectOptions, withApi } from "../client/connect.js";
import { parseLabels } from "../client/labels.js";
import { type OutputOptions, printData } from "../output/formats.js";
import { print, tell, warn } from "../output/terminal.js";

type TokenOptions = ProjectOptions &
  OutputOptions &
  Readonly<{
    label?: string[];
    profile?: string[];
    name?: string;
    uses: number;
    ttl: number;
    hub?: string;
    publicHub?: string;
  }>;

export async function createToken({ project, uses, output, ...options }: TokenOptions): Promise<void> {
  const request = CreateJoinTokenRequest.fromPartial({
    project,
    uses,
    labels: parseLabels(options.label ?? []),
    profiles: options.profile,
    hostName: options.name,
    lifetime: toDuration(options.ttl),
    hubAddress: options.hub,
    publicHubAddress: options.publicHub,
  });
  const created = await withApi("token create", (api) => api.createJoinToken(request));
  warn(created.warnings);
  if (output) return printData(printMessage("oakum.system.v1.CreateJoinTokenResponse", created), output);
  tell(
    `Token ${created.id} lasts until ${created.expiresAt?.toISOString()}. Run this as root on ${uses > 1 ? "each" : "the"} host:`,
  );
  print(created.command);
}

export async function revokeToken(name: string, { project }: ProjectOptions): Promise<void> {
  await withApi("token revoke", (api) => api.revokeJoinToken({ project, name }));
  print(`Token ${name} is revoked.`);
}
