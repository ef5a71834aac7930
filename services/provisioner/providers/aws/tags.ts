// The tags and names by which oakum finds its own things at AWS.
import type { Filter } from "@aws-sdk/client-ec2";
import { digestOf } from "../../../../libs/base/digest.js";
import { sortedEntries } from "../../../../libs/base/order.js";
import { findTagProblem, MAX_TAGS } from "../../../../libs/model/providers/types/aws-limits.js";
import { invalid } from "./errors.js";
import type { Account } from "./session.js";

export const OWNER_TAG = "oakum/owner";
export const MACHINE_TAG = "oakum/machine-uid";
/** These two hold the id of a resource. */
export const VOLUME_TAG = "oakum/volume";
export const BALANCER_TAG = "oakum/balancer";

export type Tag = Readonly<{ Key: string; Value: string }>;

type Tagged = Readonly<{ Tags?: readonly { Key?: string | undefined; Value?: string | undefined }[] | undefined }>;
type Tags = Readonly<Record<string, string>>;

/** Returns the tags of something new. `own` are those by which oakum finds it, and no other tag can replace them. */
export function tagsFor(
  { owner, settings }: Pick<Account, "owner" | "settings">,
  name: string,
  own: Tags,
  user: Tags = {},
): Tag[] {
  // A machine's label must not make its instance or its root disk pass for one of oakum's resources.
  const reserved = [MACHINE_TAG, VOLUME_TAG, BALANCER_TAG];
  const given = Object.entries({ ...settings.tags, ...user }).filter(([key]) => !reserved.includes(key));
  const tags = sortedEntries({ Name: name, ...Object.fromEntries(given), ...own, [OWNER_TAG]: owner });

  const remedy = "change the machine's labels, or the tags of its Project or Provider";
  if (tags.length > MAX_TAGS) throw invalid(`it would have ${tags.length} tags, and AWS allows ${MAX_TAGS}; ${remedy}`);
  for (const [key, value] of tags) {
    const problem = findTagProblem(key, value);
    if (problem) throw invalid(`${problem}; ${remedy}`);
  }
  return tags.map(([Key, Value]) => ({ Key, Value }));
}

export function tagOf({ Tags = [] }: Tagged, key: string): string | undefined {
  return Tags.find(({ Key }) => Key === key)?.Value;
}

export function filter(name: string, ...values: string[]): Filter {
  return { Name: name, Values: values };
}

export function ownedBy({ owner }: Account): Filter {
  return filter(`tag:${OWNER_TAG}`, owner);
}

/** Returns a name of the 32 characters that a load balancer's may have. AWS makes no two things of the same name. */
export function uniqueName({ owner }: Account, id: string): string {
  return `oakum-${digestOf([owner, id]).slice(0, 26)}`;
}
