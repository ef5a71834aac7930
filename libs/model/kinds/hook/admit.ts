import type { Hook } from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import { isDurationWithin, toDuration } from "../../../api/units.js";
import { quote, suggest } from "../../../base/text.js";
import type { Field } from "../../manifest/field.js";
import { admitSecretKey } from "../../rules/files.js";
import { checkLabels } from "../../rules/metadata.js";
import { checkCertificate, checkServerAddress } from "../../rules/servers.js";

const HOOK_NAMES = [
  "BeforeClusterCreate",
  "AfterControlPlaneInitialized",
  "BeforeClusterUpgrade",
  "BeforeControlPlaneUpgrade",
  "AfterControlPlaneUpgrade",
  "BeforeWorkersUpgrade",
  "AfterWorkersUpgrade",
  "AfterClusterUpgrade",
  "BeforeClusterDelete",
] as const;
export type HookName = (typeof HOOK_NAMES)[number];

const DEFAULT_TIMEOUT_MS = 10_000;
const MAX_TIMEOUT_MS = 30_000;

/** Accepts a hook's name in any case, and returns its usual spelling. */
function admitHookName(given: string, field: Field): string {
  const name = HOOK_NAMES.find((known) => known.toLowerCase() === given.toLowerCase());
  if (name === undefined) field.report(`${quote(given)} is not a hook; ${suggest(given, HOOK_NAMES)}`);
  return name ?? given;
}

export function admitHook({ spec }: Whole<Hook>, field: Field): void {
  checkServerAddress(spec.address, field.at("address"));

  if (spec.hooks.length === 0) field.at("hooks").report(`needs at least one of ${HOOK_NAMES.join(", ")}`);
  spec.hooks = spec.hooks.map((given, index) => admitHookName(given, field.at("hooks", index)));
  field.at("hooks").requireDistinct(spec.hooks);
  checkLabels(spec.selector?.matchLabels ?? {}, field.at("selector", "matchLabels"));

  spec.timeout ??= toDuration(DEFAULT_TIMEOUT_MS);
  if (!isDurationWithin(spec.timeout, 1, MAX_TIMEOUT_MS)) {
    field.at("timeout").report("must be more than 0s and at most 30s");
  }
  spec.failurePolicy = field.at("failurePolicy").choose(spec.failurePolicy || "fail", ["fail", "ignore"]);

  if (spec.token) admitSecretKey(spec.token, field.at("token"));
  if (spec.ca !== "") {
    if (spec.plaintext) field.at("ca").report("is of no use with plaintext; remove one");
    checkCertificate(spec.ca, field.at("ca"));
  }
}
