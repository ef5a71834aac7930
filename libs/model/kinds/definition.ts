// What each kind's folder supplies. The table of them all is in table.ts.
import type { AnyResource } from "../../api/kinds.js";
import { CLUSTER_LABEL } from "../../api/labels.js";
import type { Field } from "../manifest/field.js";
import type { AdmissionWorld } from "../rules/world.js";

/** The cells of a row of `oakum get`, by heading. The name, the age and the state are added to them. */
export type Columns = Record<string, string | number>;

/**
 * The rules of a kind that manifests declare. The steps of admission are listed in the order in which they run.
 * They report problems at the fields that they are given, and fill in defaults by changing the resource.
 */
export interface KindDefinition<T extends AnyResource = AnyResource> {
  /** Loads what `admit` needs. */
  prepare?(resource: T): Promise<void>;

  /** Fills in defaults, and checks the resource by itself. `spec` is the field of that name. */
  admit(resource: T, spec: Field): void;

  /** Returns how many machines the resource adds, which count towards the limit of one apply. */
  countNewMachines?(resource: T, root: Field, world: AdmissionWorld): Promise<number>;

  /** Checks the resource against its stored version, even if `admit` has found problems in it. */
  checkChange?(resource: T, root: Field, world: AdmissionWorld): Promise<void>;

  /** Checks the resource against other resources, if `admit` has found no problem in it. */
  checkAgainstOthers?(resource: T, root: Field, world: AdmissionWorld): Promise<void>;

  /**
   * Whether only an administrator of the installation may change the resource. It must be true for a kind that
   * makes the server itself run programs or call addresses.
   */
  readonly adminOnly: boolean;

  columns(resource: T, nowMs: number): Columns;
}

/** Returns the cell of the CLUSTER column, which is empty for a resource that is in no cluster. */
export function clusterCell({ metadata }: AnyResource): string {
  return metadata.labels[CLUSTER_LABEL] ?? "";
}
