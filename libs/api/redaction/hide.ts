// Hides the parts of a text or a value that may be a password.

/** The placeholder for hidden text. Admission refuses it, so that a redacted copy never replaces the real resource. */
export const HIDDEN = "(hidden-by-oakum)";

/** The scheme is bounded, and no part can span a slash, so a long text takes linear time. */
const URL_LOGIN = /([a-z+]{0,16}):\/\/([^\s/?#"'<>]+)@/gi;
const URL_PARAMETER = /([?&])([\w.-]{1,64})=[^\s&"'<>]+/g;

const SECRET_WORDS = /pass|pwd|secret|token|credential|signature|^(sig|key|auth)$|(api|access|private)[-_.]?key/i;
/** Matches a name such as `token-auth-file`, whose value only says where the secret is. */
const LOCATION_SUFFIX = /(file|dir|path)$/i;

export const soundsSecret = (name: string): boolean => SECRET_WORDS.test(name) && !LOCATION_SUFFIX.test(name);

/** Hides the logins and the signed parameters of every URL in a text. */
export function hideInUrls(text: string): string {
  if (!text.includes("://")) return text;
  return text
    .replace(URL_LOGIN, (whole, scheme: string, login: string) =>
      // Over HTTP even a lone user is often a token. Over SSH it is only a name.
      scheme.endsWith("ssh") && !login.includes(":") ? whole : `${scheme}://${HIDDEN}@`,
    )
    .replace(URL_PARAMETER, (whole, lead: string, name: string) =>
      soundsSecret(name) ? `${lead}${name}=${HIDDEN}` : whole,
    );
}

function mapEntries(value: object, change: (item: unknown, key: string) => unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => change(item, ""));
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, change(item, key)]));
}

/** Hides all text in a value of any shape. Its keys, numbers and booleans are kept. */
export function hideAllText(value: unknown): unknown {
  if (typeof value === "string") return value === "" ? value : HIDDEN;
  return typeof value === "object" && value !== null ? mapEntries(value, hideAllText) : value;
}

/** In free-form settings, hides the entries whose names suggest a password. */
export function hideByName(value: unknown): unknown {
  if (typeof value === "string") return hideInUrls(value);
  if (typeof value !== "object" || value === null) return value;
  return mapEntries(value, (item, key) => (soundsSecret(key) ? hideAllText(item) : hideByName(item)));
}
