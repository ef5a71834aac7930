import { type GitSource, Role } from "../../../libs/api/index.js";
import { kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { NOT_CONFIRMED, PROTECTED } from "../../../libs/model/destruction/consent.js";
import { InvalidManifestError, problemsFrom } from "../../../libs/model/manifest/source.js";
import { Rights } from "../../../libs/rpc/access.js";
import { ApiError } from "../../../libs/rpc/errors.js";
import type { Writer } from "../../../libs/server/resources/apply.js";
import type { Desired } from "./desired.js";
import { GitError } from "./repository.js";

export function writerFor(source: Whole<GitSource>): Writer {
  const { project, name, uid } = source.metadata;
  const actor = `git:${name}`;
  const grants = {
    installationAdmin: source.spec.installationAdmin,
    roles: { [project]: Role.OPERATOR },
    expiresAt: undefined,
  };
  return {
    actor,
    rights: new Rights({ type: "user", name: actor, uid }, grants),
    source: referenceTo(kinds.gitSource, source),
  };
}

/** What is wrong with the commit, one line for each problem. Undefined if the error is not the commit's fault. */
export function problemsOf(error: unknown, desired: Desired | undefined): string[] | undefined {
  if (error instanceof InvalidManifestError) return error.message.split("\n");
  if (error instanceof GitError && error.reason === "InvalidCommit") return [error.message];
  if (!(error instanceof ApiError) || desired === undefined) return undefined;
  const located = desired.locate(problemsFrom(error.violations));
  if (located.length > 0) return problemsOf(new InvalidManifestError(located), desired);
  if (error.reason === NOT_CONFIRMED || error.reason === PROTECTED)
    return [error.message.replace(/:\n +/, ": ").replaceAll(/\n +/g, ". ")];
  if (error.reason === "NOT_ALLOWED")
    return [
      `${error.message.replace(/; ask its admin$/, "")}; apply it yourself, or set installationAdmin on the GitSource`,
    ];
  return /^(INVALID_RESOURCES|OWNED_BY_GIT)$/.test(error.reason) ? [error.message] : undefined;
}
