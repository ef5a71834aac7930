// The rules of every kind. The compiler names a kind of libs/api/kinds.ts that has no row here.
import type { ResourceOf } from "../../api/kind.js";
import { type DeclaredKindKey, type Entry, type Kind, type KindKey, kindKey, type kinds } from "../../api/kinds.js";
import { cluster } from "./cluster/index.js";
import { clusterClass } from "./cluster-class/index.js";
import type { Columns, KindDefinition } from "./definition.js";
import { DERIVED_COLUMNS } from "./derived-columns.js";
import { gitSource } from "./git-source/index.js";
import { hook } from "./hook/index.js";
import { hostProfile } from "./host-profile/index.js";
import { machine } from "./machine/index.js";
import { project } from "./project/index.js";
import { provider } from "./provider/index.js";
import { rollout } from "./rollout/index.js";
import { secret } from "./secret/index.js";
import { subnet } from "./subnet/index.js";

type KindTable = { readonly [Key in DeclaredKindKey]: KindDefinition<ResourceOf<(typeof kinds)[Key]>> };

export const KIND_DEFINITIONS: KindTable = {
  cluster,
  clusterClass,
  gitSource,
  hook,
  hostProfile,
  machine,
  project,
  provider,
  rollout,
  secret,
  subnet,
};

const isDeclared = (key: KindKey): key is DeclaredKindKey => Object.hasOwn(KIND_DEFINITIONS, key);

/** Whether only an administrator of the installation may change resources of the kind. */
export function isAdminOnly(kind: Kind): boolean {
  const key = kindKey(kind);
  return isDeclared(key) && KIND_DEFINITIONS[key].adminOnly;
}

/** Returns the columns of `oakum get` that are particular to the resource's kind, be it declared or derived. */
export function kindColumns({ kind, resource }: Entry, nowMs: number): Columns {
  const key = kindKey(kind);
  const columns = isDeclared(key) ? KIND_DEFINITIONS[key].columns : DERIVED_COLUMNS[key];
  // The compiler cannot see that the key and the resource are of the same kind.
  return columns(resource as never, nowMs);
}
