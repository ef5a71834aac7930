import { toDuration } from "../../../libs/api/units.js";
import { printMessage } from "../../../libs/model/manifest/print.js";
import { withServer } from "../../client/connect.js";
import { parseLabels } from "../../client/labels.js";
import { printData } from "../../output/formats.js";
import { print, printNote, warn } from "../../output/terminal.js";
import type { CreateTokenOptions, RevokeTokenOptions } from "./command.js";

export async function createToken(options: CreateTokenOptions): Promise<void> {
  const { project, uses, output } = options;
  const request = {
    project,
    uses,
    labels: parseLabels(options.label ?? []),
    profiles: options.profile,
    hostName: options.name,
    lifetime: toDuration(options.ttl),
    hubAddress: options.hub,
    publicHubAddress: options.publicHub,
  };
  const token = await withServer("token create", ({ system }) => system.createJoinToken(request));

  warn(token.warnings);
  if (output) {
    printData(printMessage("oakum.system.v1.CreateJoinTokenResponse", token), output);
    return;
  }
  const hosts = uses > 1 ? "each host" : "the host";
  printNote(`Token ${token.id} lasts until ${token.expiresAt?.toISOString()}. Run this as root on ${hosts}:`);
  print(token.command);
}

export async function revokeToken(id: string, { project }: RevokeTokenOptions): Promise<void> {
  await withServer("token revoke", ({ system }) => system.revokeJoinToken({ project, name: id }));
  print(`Token ${id} is revoked.`);
}
