import type { Provider } from "../../api/index.js";
import type { Whole } from "../../api/kinds.js";
import { isLabelValue } from "../../api/labels.js";
import { quote, suggest } from "../../base/text.js";
import type { Field } from "../field.js";

/** The provisioner must have a driver for each. */
const PROVIDER_TYPES = ["local", "simulated"] as const;

export function admitProvider({ spec }: Whole<Provider>, field: Field): void {
  spec.type = field.at("type").choose(spec.type, PROVIDER_TYPES);
  field.at("zones").requireDistinct(spec.zones);
  for (const [position, zone] of spec.zones.entries()) {
    if (zone !== "" && isLabelValue(zone)) continue;
    field
      .at("zones", position)
      .report(`${quote(zone)} is not a zone: use letters, digits, dots, dashes and underscores`);
  }

  if (spec.simulated === undefined) return;
  const settings = field.at("simulated");
  if (spec.type !== "simulated") settings.report("is only for the type simulated; remove it");
  const { seconds = 0, nanos = 0 } = spec.simulated.startDelay ?? {};
  if (seconds < 0 || nanos < 0 || seconds > 600) settings.at("startDelay").report("must be between 0s and 10m");
  for (const [position, zone] of spec.simulated.failingZones.entries()) {
    if (spec.zones.includes(zone)) continue;
    settings.at("failingZones", position).report(`${quote(zone)} is not among the zones; ${suggest(zone, spec.zones)}`);
  }
}
