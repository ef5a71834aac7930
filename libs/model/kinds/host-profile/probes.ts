import { isIP } from "node:net";
import type { HostProfileSpec, HttpProbe, Probe, TcpProbe } from "../../../api/index.js";
import { durationMs } from "../../../api/units.js";
import { quote } from "../../../base/text.js";
import type { Field } from "../../manifest/field.js";
import { checkCommand } from "../../rules/files.js";

const MAX_TIMEOUT_MS = 60_000;
const MAX_TRIAL_MS = 86_400_000;

function checkEndpoint({ port, address }: TcpProbe, field: Field): void {
  if (port < 1 || port > 65_535) field.at("port").report("is required, from 1 to 65535");
  if (address !== "" && isIP(address) === 0) {
    field.at("address").report(`${quote(address)} is not an IP address; leave it out to ask 127.0.0.1`);
  }
}

function admitHttp(http: HttpProbe, field: Field): void {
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

export function admitProbe(name: string, probe: Probe, field: Field): void {
  field.requireName(name);
  const { http, tcp, run, timeout } = probe;
  const ways = [http, tcp, run[0]].filter((way) => way !== undefined);
  if (ways.length !== 1) field.report("a probe has exactly one of http, tcp and run");
  if (http) admitHttp(http, field.at("http"));
  if (tcp) checkEndpoint(tcp, field.at("tcp"));
  checkCommand(run, field.at("run"));
  if (timeout && (durationMs(timeout) <= 0 || durationMs(timeout) > MAX_TIMEOUT_MS)) {
    field.at("timeout").report("must be more than 0 and at most 1m");
  }
}

export function checkTrialTimes({ minReady, startupTimeout }: HostProfileSpec, field: Field): void {
  if (durationMs(minReady) < 0 || durationMs(minReady) > MAX_TRIAL_MS) {
    field.at("minReady").report("must be from 0 to 1d");
  }
  if (startupTimeout && (durationMs(startupTimeout) < 1_000 || durationMs(startupTimeout) > MAX_TRIAL_MS)) {
    field.at("startupTimeout").report("must be from 1s to 1d");
  }
}
