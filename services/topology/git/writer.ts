import { type GitSource, Role } from "../../../libs/api/index.js";
import { kinds, referenceTo, type Whole } from "../../../libs/api/kinds.js";
import { NOT_CONFIRMED, PROTECTED } from "../../../libs/model/destruction/consent.js";
import { InvalidManifestError, problemsFrom } from "../../../libs/model/manifest/source.js";
import { Rights } from "../../../libs/rpc/access.js";
import { ApiError } from "../../../libs/rpc/errors.js";
import type { Writer } from "../../../libs/server/resources/apply.js";
import type { DeclaredResources } from "./desired.js";
import { GitError } from "./repository.js";

/** A source writes as an operator of its own project, under the name `git:NAME`. */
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

/**
 * Describes what is wrong with a commit, one line for each problem. Returns undefined if the commit is not at fault.
 */
export function problemsOf(error: unknown, desired: DeclaredResources | undefined): string[] | undefined {
  if (error instanceof InvalidManifestError) return error.message.split("\n");
  if (error instanceof GitError && error.reason === "InvalidCommit") return [error.message];
  if (!(error instanceof ApiError) || desired === undefined) return undefined;

  const located = desired.locate(problemsFrom(error.violations));
  if (located.length > 0) return problemsOf(new InvalidManifestError(located), desired);

  // These messages have several lines, and a problem must fit on one.
  if (error.reason === NOT_CONFIRMED || error.reason === PROTECTED)
    return [error.message.replace(/:\n +/, ": ").replaceAll(/\n +/g, ". ")];
  if (error.reason === "NOT_ALLOWED") {
    const cause = error.message.replace(/; ask its admin$/, "");
    return [`${cause}; apply it yourself, or set installationAdmin on the GitSource`];
  }
  if (error.reason === "INVALID_RESOURCES" || error.reason === "OWNED_BY_GIT") return [error.message];
  return undefined;
}
