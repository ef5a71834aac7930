import { type HostProfile, type HostProfileSpec, ProfileMode } from "../../../api/index.js";
import type { Whole } from "../../../api/kinds.js";
import type { ProfileArea } from "../../../api/profile-areas.js";
import { durationMs } from "../../../api/units.js";
import type { Field } from "../../manifest/field.js";
import { admitSecretKey } from "../../rules/files.js";
import { checkLabels } from "../../rules/metadata.js";
import { checkIdentifier, checkValues } from "../../rules/values.js";
import { admitOrder } from "./admit-order.js";
import { AREA_RULES, PROFILE_AREAS, type RulesByArea } from "./areas/index.js";
import { checkConditions } from "./conditions.js";
import { mergeDeclared } from "./merge.js";
import { admitSoftware } from "./software.js";
import { checkTemplateFields } from "./template-fields.js";

const MIN_STARTUP_TIMEOUT_MS = 1_000;
const MAX_TRIAL_MS = 86_400_000;

function admitArea<Area extends ProfileArea>(area: Area, spec: HostProfileSpec, field: Field): void {
  const rules: RulesByArea = AREA_RULES;
  spec[area] = rules[area].admit(spec[area], field.at(area));
}

function checkTrialTimes({ minReady, startupTimeout }: HostProfileSpec, field: Field): void {
  const minReadyMs = durationMs(minReady);
  if (minReadyMs < 0 || minReadyMs > MAX_TRIAL_MS) field.at("minReady").report("must be from 0 to 1d");

  const startupTimeoutMs = durationMs(startupTimeout);
  if (startupTimeout && (startupTimeoutMs < MIN_STARTUP_TIMEOUT_MS || startupTimeoutMs > MAX_TRIAL_MS)) {
    field.at("startupTimeout").report("must be from 1s to 1d");
  }
}

function checkTemplateInputs({ values, secrets, peers }: HostProfileSpec, field: Field): void {
  checkValues(values, field.at("values"));
  for (const [name, secret] of Object.entries(secrets)) {
    checkIdentifier(name, field.at("secrets", name));
    admitSecretKey(secret, field.at("secrets", name));
  }
  for (const [name, { matchLabels }] of Object.entries(peers)) {
    checkIdentifier(name, field.at("peers", name));
    checkLabels(matchLabels, field.at("peers", name, "matchLabels"));
  }
}

/** Reports the mistakes in a profile's spec, and fills in its defaults in place. */
export function admitHostProfile({ metadata, spec }: Whole<HostProfile>, field: Field): void {
  checkLabels(spec.selector?.matchLabels ?? {}, field.at("selector", "matchLabels"));
  for (const area of PROFILE_AREAS) admitArea(area, spec, field);

  checkTemplateInputs(spec, field);
  checkTemplateFields(spec, field);
  checkConditions(spec, field);
  admitOrder(spec, field);
  checkTrialTimes(spec, field);
  spec.mode = field.at("mode").enumValue(spec.mode, ProfileMode, ProfileMode.ENFORCE);
  if (spec.maxUnavailable === 0) {
    field.at("maxUnavailable").report("must be at least 1; to change nothing, use mode: observe");
  }

  if (spec.software === undefined) return;
  admitSoftware(spec.software, field.at("software"));
  // A slot can conflict with an entry of the same profile.
  const { conflicts } = mergeDeclared([{ owner: metadata.name, spec }]);
  for (const conflict of conflicts) field.at("software").report(`${conflict}; declare it once`);
}
