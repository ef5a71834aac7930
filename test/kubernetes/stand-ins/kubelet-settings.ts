import { readFileSync } from "node:fs";
import { hostname, networkInterfaces } from "node:os";
import { parse } from "yaml";

const FIELDS_BY_TYPE = {
  number: ["maxPods", "podsPerCore", "podPidsLimit", "port", "healthzPort", "containerLogMaxFiles", "kubeAPIQPS"],
  boolean: ["failSwapOn", "rotateCertificates", "serializeImagePulls", "protectKernelDefaults", "serverTLSBootstrap"],
  string: ["cgroupDriver", "clusterDomain", "staticPodPath", "containerLogMaxSize", "resolvConf"],
  object: ["clusterDNS", "evictionHard", "systemReserved", "kubeReserved", "featureGates"],
};

function readConfig(path) {
  const config = parse(readFileSync(path, "utf8"));
  for (const [type, fields] of Object.entries(FIELDS_BY_TYPE)) {
    const wrong = fields.find((field) => config[field] != null && typeof config[field] !== type);
    if (wrong) throw new Error(`failed to load kubelet config file ${path}: ${wrong} is not of type ${type}`);
  }
  return config;
}

export function readSettings([version, ...args]) {
  const flags = Object.fromEntries(args.map((arg) => /^--([^=]*)=?(.*)$/.exec(arg).slice(1)));
  const list = (name) => flags[name]?.split(",").filter(Boolean) ?? [];
  const config = readConfig(flags.config);
  const firstAddress = Object.values(networkInterfaces())
    .flat()
    .find(({ internal, family }) => !internal && family === "IPv4").address;
  return {
    ...{ version, flags, config },
    name: flags["hostname-override"] ?? hostname(),
    addresses: flags["node-ip"] ? list("node-ip") : [firstAddress],
    labels: Object.fromEntries(list("node-labels").map((pair) => pair.split("="))),
    taints: list("register-with-taints").map((taint) => {
      const [, key, value, effect] = /^([^=:]*)=?([^:]*):(.*)$/.exec(taint);
      return { key, value, effect };
    }),
    maxPods: flags["max-pods"] ?? config.maxPods ?? 110,
  };
}
