import { KIND_DEFINITIONS } from "../kinds/table.js";
import { checkProfilesOnHosts } from "./check-profiles-on-hosts.js";
import type { AdmissionRules } from "./steps.js";

/** The rules of all kinds. */
export const ALL_RULES: AdmissionRules = { definitions: KIND_DEFINITIONS, checkTogether: checkProfilesOnHosts };
