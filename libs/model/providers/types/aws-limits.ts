// AWS's rules for tags, which both admission and the driver apply.
import { quote } from "../../../base/text.js";

export const MAX_TAGS = 50;
const MAX_KEY_LENGTH = 128;
const MAX_VALUE_LENGTH = 256;

export function findTagProblem(key: string, value: string): string | undefined {
  const tag = `the tag ${quote(key)}`;
  if (key === "" || key.length > MAX_KEY_LENGTH) return `${tag} needs a name of 1 to ${MAX_KEY_LENGTH} characters`;
  if (value.length > MAX_VALUE_LENGTH) return `${tag} has a value of more than ${MAX_VALUE_LENGTH} characters`;
  if (/^aws:/i.test(key)) return `${tag} starts with aws:, which AWS keeps for itself`;
  return undefined;
}
