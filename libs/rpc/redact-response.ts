import { readDescriptors } from "../api/descriptors.js";
import { Role } from "../api/index.js";
import { redactMessage } from "../api/redaction/redact.js";
import { describeMessage } from "../api/schema.js";
import type { Rights, Scope } from "./access.js";

let responseTypes: ReadonlyMap<string, string> | undefined;

/** By the method's path, such as `/oakum.system.v1.SystemService/Apply`. */
function readResponseTypes(): Map<string, string> {
  const types = new Map<string, string>();
  for (const file of readDescriptors().file) {
    for (const service of file.service) {
      for (const { name, outputType } of service.method)
        types.set(`/${file.package}.${service.name}/${name}`, outputType.slice(1));
    }
  }
  return types;
}

/**
 * What a user gets of a response. An operator can read any Secret of a project through a profile, so only viewers have
 * anything hidden. Every response passes through here, so that a new method cannot forget it.
 */
export function redactResponse(path: string, response: unknown, rights: Rights, scope: Scope | undefined): unknown {
  const isTrusted = (project: string): boolean => rights.has(Role.OPERATOR, project);
  const viewsOnlySomewhere = rights.projects?.some((project) => !isTrusted(project)) ?? false;
  if (!viewsOnlySomewhere || response === undefined) return response;
  if (typeof scope === "string" && isTrusted(scope)) return response;

  responseTypes ??= readResponseTypes();
  const typeName = responseTypes.get(path);
  if (typeName === undefined) throw new Error(`${path} is not in the descriptors; run npm run build`);
  return redactMessage(describeMessage(typeName), response as object, isTrusted);
}
