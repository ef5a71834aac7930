import type { InfrastructureSpec } from "../../api/index.js";
import { messageOf } from "../../base/errors.js";
import { quote, suggest } from "../../base/text.js";
import { parseAddon } from "../kubernetes/addon-objects.js";
import type { Field } from "../manifest/field.js";
import { admitSecretKey } from "./files.js";

const UNMANAGED = ["firewall", "containerRuntime", "repository", "certificates"];

/** `checked` is what has been found sound before. Its texts, which can be long, are not read again. */
export function checkNodeSoftware(
  { addons, unmanaged }: InfrastructureSpec,
  field: Field,
  checked?: InfrastructureSpec,
): void {
  for (const [name, { content, secret }] of Object.entries(addons)) {
    const item = field.at("addons", name);
    item.requireName(name);
    if ((content === undefined) === (secret === undefined))
      item.report("an add-on has content or secret, one of the two");
    else if (secret) admitSecretKey(secret, item.at("secret"));
    else if (content !== checked?.addons[name]?.content) {
      try {
        parseAddon(content ?? "");
      } catch (error) {
        item.at("content").report(messageOf(error));
      }
    }
  }
  field.at("unmanaged").requireDistinct(unmanaged);
  for (const [at, part] of unmanaged.entries()) {
    if (!UNMANAGED.includes(part))
      field.at("unmanaged", at).report(`${quote(part)} cannot be left alone; ${suggest(part, UNMANAGED)}`);
  }
}
