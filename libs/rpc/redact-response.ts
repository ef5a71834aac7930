import { readDescriptors } from "../api/descriptors.js";
import { Role } from "../api/index.js";
import { redactMessage } from "../api/redaction/redact.js";
import { describeMessage } from "../api/schema.js";
import type { Rights, Scope } from "./access.js";

let responseTypes: ReadonlyMap<string, string> | undefined;

/** Returns the type of each method's response by the method's path, such as `/oakum.system.v1.SystemService/Apply`. */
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
 * Returns a response without the private fields that the caller may not see. An operator can read any Secret of a
 * project through a profile, so fields are hidden only from viewers. Every response passes through here, so that a new
 * method cannot forget it.
 */
export function redactResponse(path: string, response: unknown, rights: Rights, scope: Scope | undefined): unknown {
  const isTrusted = (project: string): boolean => rights.has(Role.OPERATOR, project);
  const isViewerSomewhere = rights.projects?.some((project) => !isTrusted(project)) ?? false;
  if (!isViewerSomewhere || response === undefined) return response;
  if (typeof scope === "string" && isTrusted(scope)) return response;

  responseTypes ??= readResponseTypes();
  const typeName = responseTypes.get(path);
  if (typeName === undefined) throw new Error(`${path} is not in the descriptors; run npm run build`);
  return redactMessage(describeMessage(typeName), response as object, isTrusted);
}
