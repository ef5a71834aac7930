import type { Addon, InfrastructureSpec } from "../../api/index.js";
import { messageOf } from "../../base/errors.js";
import { quote, suggest } from "../../base/text.js";
import { parseAddon } from "../kubernetes/addon-objects.js";
import { EXTERNAL } from "../kubernetes/cloud-controller.js";
import type { Field } from "../manifest/field.js";
import { admitSecretKey } from "./files.js";

/** The parts of a node that a class can tell oakum to leave alone. */
const UNMANAGED = ["firewall", "containerRuntime", "repository", "certificates"];

function checkAddon({ content, secret }: Addon, checkedContent: string | undefined, field: Field): void {
  if ((content === undefined) === (secret === undefined)) {
    field.report("an add-on has content or secret, one of the two");
  } else if (secret) {
    admitSecretKey(secret, field.at("secret"));
  } else if (content !== checkedContent) {
    try {
      parseAddon(content ?? "");
    } catch (error) {
      field.at("content").report(messageOf(error));
    }
  }
}

/**
 * Checks the add-ons, and the list of what is unmanaged. `checked` is a spec that has passed this check already. The
 * add-ons that are the same as there are not parsed again, as they can be long.
 */
export function checkNodeSoftware(spec: InfrastructureSpec, field: Field, checked?: InfrastructureSpec): void {
  for (const [name, addon] of Object.entries(spec.addons)) {
    const item = field.at("addons", name);
    item.requireName(name);
    checkAddon(addon, checked?.addons[name]?.content, item);
  }

  if (spec.cloudController && spec.cloudController !== EXTERNAL) {
    const remedy = `set ${EXTERNAL}, and install the cloud's controller as an add-on`;
    field.at("cloudController").report(`${quote(spec.cloudController)} is not known; ${remedy}`);
  }

  field.at("unmanaged").requireDistinct(spec.unmanaged);
  for (const [index, part] of spec.unmanaged.entries()) {
    if (!UNMANAGED.includes(part)) {
      field.at("unmanaged", index).report(`${quote(part)} cannot be left alone; ${suggest(part, UNMANAGED)}`);
    }
  }
}
