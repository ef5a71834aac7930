import { type Service, ServiceState } from "../../../../api/index.js";
import type { Field } from "../../../manifest/field.js";
import { admitUnit } from "../../../rules/host-names.js";
import { type AreaRules, mergeEntries } from "../area-rules.js";

function admitServices(given: Record<string, Service>, field: Field): Record<string, Service> {
  const services = new Map<string, Service>();
  for (const [name, service] of Object.entries(given)) {
    const entryField = field.at(name);
    const unit = admitUnit(name, entryField);
    if (services.has(unit)) entryField.report(`${unit} and ${unit}.service are the same unit; remove one`);
    const state = entryField.at("state").enumValue(service.state, ServiceState, ServiceState.RUNNING);
    services.set(unit, { ...service, state });
  }
  return Object.fromEntries(services);
}

export const serviceRules: AreaRules<Record<string, Service>> = {
  admit: admitServices,
  merge: mergeEntries("service"),
};
