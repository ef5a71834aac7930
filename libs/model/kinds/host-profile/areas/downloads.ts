import { type Download, Presence } from "../../../../api/index.js";
import type { Field } from "../../../manifest/field.js";
import { admitMode, checkAbsent, checkManagedPath, checkOwnership } from "../../../rules/files.js";
import { admitUnits } from "../../../rules/host-names.js";
import {
  type AreaRules,
  admitEntries,
  entryTemplates,
  mergeEntries,
  publicField,
  type TemplateField,
} from "../area-rules.js";

function admitDownload(path: string, download: Download, field: Field): void {
  checkManagedPath(path, field);
  download.state = field.at("state").enumValue(download.state, Presence, Presence.PRESENT);
  download.restart = admitUnits(download.restart, field.at("restart"));
  download.reload = admitUnits(download.reload, field.at("reload"));
  if (download.state === Presence.ABSENT) {
    checkAbsent("download", download, ["url", "sha256", "unpack", "stripComponents", "mode", "owner", "group"], field);
    return;
  }

  download.mode = admitMode(download.mode, field.at("mode"));
  checkOwnership(download, field);
  if (download.unpack && download.mode !== "") {
    field.at("mode").report("an archive gives its files their modes; for the directory's, declare that directory");
  }
  if (!download.unpack && download.stripComponents > 0) field.at("stripComponents").report("needs unpack: true");
}

/** No message quotes the URL, because it may hold a token. */
function checkUrl(url: string, field: Field): void {
  if (!/^https?:\/\/[!-~]+$/.test(url) || !URL.canParse(url)) {
    field.report("is required, and is an http or https URL with no spaces");
  } else if (new URL(url).username + new URL(url).password !== "") {
    field.report("must hold no login, which would show in the list of processes; write it to /etc/apt/auth.conf.d");
  }
}

function checkDigest(digest: string, field: Field): void {
  if (!/^[0-9a-f]{64}$/i.test(digest)) field.report("is required: the 64 hexadecimal digits that sha256sum prints");
}

function templateFieldsOf(download: Download): TemplateField[] {
  if (download.state === Presence.ABSENT) return [];
  return [publicField(download, "url", checkUrl), publicField(download, "sha256", checkDigest)];
}

export const downloadRules: AreaRules<Record<string, Download>> = {
  admit: admitEntries(admitDownload),
  merge: mergeEntries("download"),
  templateFields: entryTemplates(templateFieldsOf),
};
