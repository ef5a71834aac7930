// The files through which the container runtime and the kubelet get the project's proxy.
export type ProxyVariables = Readonly<Record<string, string>>;

export const PROXIED_UNITS = ["containerd", "kubelet"] as const;

export function proxyDropInPath(unit: string): string {
  return `/etc/systemd/system/${unit}.service.d/oakum-proxy.conf`;
}

/** This file can lie beside the drop-in, because systemd reads only the files there that end in `.conf`. */
export function proxyVariablesPath(unit: string): string {
  return `/etc/systemd/system/${unit}.service.d/oakum-proxy.env`;
}

/** The values are in a file of their own, because systemd shows a unit's `Environment=` to every local user. */
export function proxyDropIn(unit: string): string {
  return `[Service]\nEnvironmentFile=${proxyVariablesPath(unit)}\n`;
}

/** Removes the user name and the password from each URL. */
export function withoutLogin(variables: ProxyVariables): ProxyVariables {
  const entries = Object.entries(variables).map(([name, value]) => [name, value.replace(/^(\w+:\/\/)[^/]*@/, "$1")]);
  return Object.fromEntries(entries);
}

/** Formats the variables in the form that `EnvironmentFile=` reads. */
export function environmentFile(variables: ProxyVariables): string {
  return Object.entries(variables)
    .map(([name, value]) => `${name}="${value.replace(/["\\$`]/g, "\\$&")}"\n`)
    .join("");
}

/** Returns the drop-in of release 0.1, which holds the values itself. */
export function inlineProxyDropIn(variables: ProxyVariables): string {
  const lines = Object.entries(variables).map(
    ([name, value]) => `Environment="${name}=${value.replaceAll("%", "%%")}"\n`,
  );
  return `[Service]\n${lines.join("")}`;
}

export function parseInlineProxyDropIn(text: string): ProxyVariables {
  const lines = [...text.matchAll(/^Environment="(\w+)=(.*)"$/gm)];
  return Object.fromEntries(lines.map(([, name = "", value = ""]) => [name, value.replaceAll("%%", "%")]));
}
