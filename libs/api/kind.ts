import { BinaryWriter } from "@bufbuild/protobuf/wire";
import type * as api from "./index.js";

/** A resource as the store hands it out: metadata, spec and status are never missing. */
export type Whole<T> = { [K in keyof T]-?: NonNullable<T[K]> };
export type AnyResource = { metadata: api.Metadata; spec: object; status?: object };
export type Target = Readonly<{ kind: string; name: string }>;

export interface Kind<T extends AnyResource = AnyResource> {
  readonly name: string;
  readonly plural: string;
  /** Its protobuf message's full name. */
  readonly typeName: string;
  /** False for kinds that live outside any project. */
  readonly inProject: boolean;
  encode(resource: T): Uint8Array;
  decode(bytes: Uint8Array): T;
  /** A deep copy with every default filled in, so that equal resources compare equal. */
  complete(resource: object): T;
  /** The resources in its project, or in it if it is one, that cannot be deleted while it exists. */
  uses(resource: T): Target[];
}

/** A resource together with its kind, for code that handles several. */
export type Entry<T extends AnyResource = AnyResource> = Readonly<{ kind: Kind<T>; resource: T }>;

interface Codec<M> {
  encode(message: M, writer: BinaryWriter): BinaryWriter;
  decode(bytes: Uint8Array): M;
  fromPartial(partial: never): M;
}

/** A new writer grows its buffer several times over. One that an error has left half full is not put back. */
let spareWriter: BinaryWriter | undefined;

function encodeWith<M>(codec: Codec<M>, message: M): Uint8Array {
  const writer = spareWriter ?? new BinaryWriter();
  spareWriter = undefined;
  const bytes = codec.encode(message, writer).finish();
  spareWriter = writer;
  return bytes;
}

export function defineKind<M extends { metadata?: unknown; spec?: unknown }>(
  typeName: string,
  codec: Codec<M>,
  uses: (resource: Whole<M>) => Target[] = () => [],
): Kind<Whole<M> & AnyResource> {
  const name = typeName.slice(typeName.lastIndexOf(".") + 1);
  const complete = (resource: object): Whole<M> & AnyResource => {
    const { metadata = {}, spec = {}, status = {} } = resource as Partial<AnyResource>;
    return codec.fromPartial({ metadata, spec, status } as never) as Whole<M> & AnyResource;
  };
  return {
    name,
    plural: `${name.replace(/s$/, "se").replace(/y$/, "ie")}s`,
    typeName,
    inProject: !["Project", "Identity", "Installation"].includes(name),
    encode: (resource) => encodeWith(codec, resource as M),
    decode(bytes): Whole<M> & AnyResource {
      const resource = codec.decode(bytes) as Whole<M> & AnyResource;
      return resource.metadata && resource.spec && resource.status ? resource : complete(resource);
    },
    complete,
    uses,
  };
}
