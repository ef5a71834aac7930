// The areas of a host profile, derived from its proto. The server and the agent each have a table with one row for each
// area, so a new field of HostProfileSpec does not compile until it has both rows or is listed as a setting here.
import type { HostProfileSpec, SecretKey } from "./index.js";

/** The fields that no driver acts on. They say which hosts a profile reaches and how, or are shorthands for areas. */
type ProfileSetting =
  | "selector"
  | "software"
  | "mode"
  | "maxUnavailable"
  | "minReady"
  | "startupTimeout"
  | "priority"
  | "when"
  | TemplateInput;

/** The fields that say what a profile's templates and conditions see. */
type TemplateInput = "values" | "secrets" | "peers";

/** A field of a profile that declares part of a host's state, such as `packages` or `users`. */
export type ProfileArea = Exclude<keyof HostProfileSpec, ProfileSetting>;

/** Is `true` if a SecretKey occurs at any depth of the type, and `never` otherwise. */
type ContainsSecret<T> = T extends SecretKey ? true : T extends object ? ContainsSecret<T[keyof T]> : never;

/** Values are free-form, and so have no type to look into. */
type TypedField = Exclude<keyof HostProfileSpec, "values">;

/** A field of a profile that can refer to Secrets. */
export type FieldWithSecrets = {
  [Name in TypedField]-?: true extends ContainsSecret<HostProfileSpec[Name]> ? Name : never;
}[TypedField];

const SECRET_FINDERS: Record<FieldWithSecrets, (spec: HostProfileSpec) => (SecretKey | undefined)[]> = {
  files: ({ files }) => Object.values(files).map((file) => file.secret),
  secrets: ({ secrets }) => Object.values(secrets),
  software: ({ software }) => {
    const slots = [software?.containerRuntime, software?.keepalived, software?.nginx];
    return slots.map((slot) => slot?.configSecret);
  },
};

/** Returns each Secret entry that a profile names. */
export function profileSecretsOf(spec: HostProfileSpec): SecretKey[] {
  const secrets = Object.values(SECRET_FINDERS).flatMap((findSecrets) => findSecrets(spec));
  return secrets.filter((secret) => secret !== undefined);
}
