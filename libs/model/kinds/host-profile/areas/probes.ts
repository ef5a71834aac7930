import { isIP } from "node:net";
import type { HttpProbe, Probe, TcpProbe } from "../../../../api/index.js";
import { durationMs } from "../../../../api/units.js";
import { quote } from "../../../../base/text.js";
import type { Field } from "../../../manifest/field.js";
import { checkCommand } from "../../../rules/files.js";
import { type AreaRules, admitEntries, mergeEntries } from "../area-rules.js";

const MAX_TIMEOUT_MS = 60_000;

function checkEndpoint({ port, address }: TcpProbe, field: Field): void {
  if (port < 1 || port > 65_535) field.at("port").report("is required, from 1 to 65535");
  if (address !== "" && isIP(address) === 0) {
    field.at("address").report(`${quote(address)} is not an IP address; leave it out to ask 127.0.0.1`);
  }
}

function admitHttpProbe(http: HttpProbe, field: Field): void {
  checkEndpoint(http, field);

  http.path ||= "/";
  if (!/^\/[\x21-\x7e]{0,2000}$/.test(http.path)) {
    field.at("path").report(`${quote(http.path)} is not a path, such as /health; write a space as %20`);
  }
  if (!/^[\w.-]{0,253}$/.test(http.host)) {
    field.at("host").report(`${quote(http.host)} is not a site's name, such as shop.example.com`);
  }
  if (http.status !== 0 && (http.status < 200 || http.status > 599)) {
    field.at("status").report("must be a status code from 200 to 599");
  }
}

function admitProbe(name: string, { http, tcp, run, timeout }: Probe, field: Field): void {
  field.requireName(name);

  const methods = [http, tcp, run[0]].filter((method) => method !== undefined);
  if (methods.length !== 1) field.report("a probe has exactly one of http, tcp and run");
  if (http) admitHttpProbe(http, field.at("http"));
  if (tcp) checkEndpoint(tcp, field.at("tcp"));
  checkCommand(run, field.at("run"));

  if (timeout && (durationMs(timeout) <= 0 || durationMs(timeout) > MAX_TIMEOUT_MS)) {
    field.at("timeout").report("must be more than 0 and at most 1m");
  }
}

export const probeRules: AreaRules<Record<string, Probe>> = {
  admit: admitEntries(admitProbe),
  merge: mergeEntries("probe"),
};
