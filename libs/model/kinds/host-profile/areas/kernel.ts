// The areas that set up the running kernel: sysctls, modules, swap and the host name.

import { Swap } from "../../../../api/index.js";
import { quote } from "../../../../base/text.js";
import type { Field } from "../../../manifest/field.js";
import { admitHostname } from "../../../rules/host-names.js";
import { type AreaRules, type MergeResult, mergeEntries, mergeSetting, type OwnedValue } from "../area-rules.js";

const SYSCTL_NAME = /^[a-z]+(\.[\w-]+(\/[\w-]+)*)+$/;
const MAX_SYSCTL_NAME_LENGTH = 255;
const SYSCTL_VALUE = /^[\x20-\x7e\t]{0,1024}$/;
const MODULE_NAME = /^\w[\w-]{0,54}$/;

/** Names are stored with dots, and a slash stands for a dot inside a part, as in `net.ipv4.conf.eth0/100.rp_filter`. */
function normaliseSysctlName(given: string): string {
  const isWrittenAsPath = /^[^.]*\//.test(given);
  if (isWrittenAsPath) return given.replace(/[./]/g, (separator) => (separator === "." ? "/" : "."));

  // Everything between `conf` and the last part can only be an interface's name.
  const [, group, device, setting] = /^(net\.\w+\.(?:conf|neigh))\.(.+)\.([^.]+)$/.exec(given) ?? [];
  return device === undefined ? given : `${group}.${device.replaceAll(".", "/")}.${setting}`;
}

function admitSysctls(declared: Record<string, string>, field: Field): Record<string, string> {
  const sysctls = new Map<string, string>();
  for (const [given, value] of Object.entries(declared)) {
    const name = normaliseSysctlName(given);
    if (!SYSCTL_NAME.test(name) || name.length > MAX_SYSCTL_NAME_LENGTH) {
      field.at(given).report(`${quote(given)} is not a sysctl's name, such as net.ipv4.ip_forward`);
    } else if (sysctls.has(name)) {
      field.at(given).report(`${name} is given twice; remove one`);
    }

    if (!SYSCTL_VALUE.test(value) || value.trim().endsWith("\\")) {
      field.at(given).report("a sysctl's value is one line of plain text");
    }
    sysctls.set(name, value.trim().replace(/\s+/g, " "));
  }
  return Object.fromEntries(sysctls);
}

function admitModules(modules: string[], field: Field): string[] {
  for (const [position, name] of modules.entries()) {
    if (!MODULE_NAME.test(name)) field.at(position).report(`${quote(name)} is not a kernel module's name`);
  }
  // The kernel treats dashes and underscores in a module's name as the same.
  return [...new Set(modules.map((name) => name.replaceAll("-", "_")))];
}

function mergeModules(declarations: readonly OwnedValue<string[]>[]): MergeResult<string[]> {
  const modules = new Set(declarations.flatMap(({ value }) => value));
  return { value: [...modules].sort(), conflicts: [] };
}

export const sysctlRules: AreaRules<Record<string, string>> = {
  admit: admitSysctls,
  merge: mergeEntries("sysctl"),
};

export const moduleRules: AreaRules<string[]> = {
  admit: admitModules,
  merge: mergeModules,
};

export const swapRules: AreaRules<Swap> = {
  admit: (swap, field) => field.enumValue(swap, Swap, Swap.UNSPECIFIED),
  merge: mergeSetting<Swap>("swap", Swap.UNSPECIFIED),
};

export const hostnameRules: AreaRules<string> = {
  admit: admitHostname,
  merge: mergeSetting("hostname", ""),
};
