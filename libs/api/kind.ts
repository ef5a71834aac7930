// What the store and the API need to know about a kind of resource: its names, its encoding and what it refers to.
import { BinaryWriter } from "@bufbuild/protobuf/wire";
import type * as api from "./index.js";

/** A resource as the store returns it: metadata, spec and status are never missing. */
export type Whole<T> = { [K in keyof T]-?: NonNullable<T[K]> };

export type AnyResource = { metadata: api.Metadata; spec: object; status?: object };

/** The kind and name of a resource that another one refers to. */
export type UsedResource = Readonly<{ kind: string; name: string }>;

/** A kind of resource. `kinds` in kinds.ts has them all. */
export interface Kind<T extends AnyResource = AnyResource> {
  readonly name: string;
  readonly plural: string;
  /** The full name of the kind's protobuf message. */
  readonly typeName: string;
  /** This is false for kinds that live outside any project. */
  readonly inProject: boolean;
  encode(resource: T): Uint8Array;
  decode(bytes: Uint8Array): T;
  /** Returns a deep copy with every default filled in, so that equal resources compare equal. */
  complete(resource: object): T;
  /**
   * Returns the resources that cannot be deleted while this one exists. They are in its project, or in the resource
   * itself if that is a Project.
   */
  uses(resource: T): UsedResource[];
  /** Returns the Secret entries that the resource names. An edit of a Secret may not remove them. */
  secretKeys?(resource: T): api.SecretKey[];
}

/** The type of a kind's resources. */
export type ResourceOf<K> = K extends Kind<infer T> ? T : never;

/** A resource together with its kind, for code that handles several kinds. */
export type Entry<T extends AnyResource = AnyResource> = Readonly<{ kind: Kind<T>; resource: T }>;

interface MessageCodec<M> {
  encode(message: M, writer: BinaryWriter): BinaryWriter;
  decode(bytes: Uint8Array): M;
  fromPartial(partial: never): M;
}

/** What a kind's resources refer to. The Secrets of `secretKeys` count as used, so `uses` need not repeat them. */
type References<T> = Readonly<{
  uses?: (resource: T) => UsedResource[];
  secretKeys?: (resource: T) => api.SecretKey[];
}>;

const KINDS_OUTSIDE_PROJECTS = ["Project", "Identity", "Installation"];

/** One writer is reused, because a new one grows its buffer several times for each message. */
let spareWriter: BinaryWriter | undefined;

function encodeWith<M>(codec: MessageCodec<M>, message: M): Uint8Array {
  // The writer is put back only after it has finished, as an error would leave it half full.
  const writer = spareWriter ?? new BinaryWriter();
  spareWriter = undefined;
  const bytes = codec.encode(message, writer).finish();
  spareWriter = writer;
  return bytes;
}

/** The type of what `pluralOf` returns. */
export type Plural<Name extends string> = Name extends `${string}s`
  ? `${Name}es`
  : Name extends `${infer Stem}y`
    ? `${Stem}ies`
    : `${Name}s`;

function pluralOf(name: string): string {
  if (name.endsWith("s")) return `${name}es`;
  if (name.endsWith("y")) return `${name.slice(0, -1)}ies`;
  return `${name}s`;
}

/** Makes a kind from a generated message. The kind has the message's name. */
export function defineKind<M extends { metadata?: unknown; spec?: unknown }>(
  typeName: string,
  codec: MessageCodec<M>,
  { uses, secretKeys }: References<Whole<M>>,
): Kind<Whole<M> & AnyResource> {
  type Resource = Whole<M> & AnyResource;

  function complete(resource: object): Resource {
    const { metadata = {}, spec = {}, status = {} } = resource as Partial<AnyResource>;
    return codec.fromPartial({ metadata, spec, status } as never) as Resource;
  }

  const name = typeName.slice(typeName.lastIndexOf(".") + 1);
  return {
    name,
    plural: pluralOf(name),
    typeName,
    inProject: !KINDS_OUTSIDE_PROJECTS.includes(name),
    encode: (resource) => encodeWith(codec, resource as M),
    decode(bytes): Resource {
      const resource = codec.decode(bytes) as Resource;
      return resource.metadata && resource.spec && resource.status ? resource : complete(resource);
    },
    complete,
    uses(resource): UsedResource[] {
      const secrets = secretKeys?.(resource).map((secret) => ({ kind: "Secret", name: secret.name }));
      return [...(uses?.(resource) ?? []), ...(secrets ?? [])];
    },
    ...(secretKeys && { secretKeys }),
  };
}
