import { existsSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";

function hostPathOf({ path, type = "" }) {
  if (!existsSync(path) && ["", "DirectoryOrCreate"].includes(type)) mkdirSync(path, { recursive: true });
  if (!existsSync(path) && type === "FileOrCreate") writeFileSync(path, "");
  const isFolder = statSync(path).isDirectory();
  if (type.startsWith(isFolder ? "File" : "Directory")) throw new Error(`hostPath ${path} is not of type ${type}`);
  return path;
}

async function filesOf({ configMap, secret, serviceAccountToken }, { metadata, spec }, api) {
  const base = `/api/v1/namespaces/${metadata.namespace}`;
  if (serviceAccountToken) {
    const boundObjectRef = { apiVersion: "v1", kind: "Pod", name: metadata.name, uid: metadata.uid };
    const request = { spec: { boundObjectRef, expirationSeconds: serviceAccountToken.expirationSeconds } };
    const { status } = await api.call("POST", `${base}/serviceaccounts/${spec.serviceAccountName}/token`, request);
    return [[serviceAccountToken.path, status.token]];
  }
  const source = configMap ?? secret;
  if (!source) return [];
  const path = `${base}/${configMap ? "configmaps" : "secrets"}/${source.name ?? source.secretName}`;
  const found = await api.call("GET", path);
  if (!found && !source.optional) throw new Error(`${path} not found`);
  return Object.entries(found?.data ?? {}).map(([key, text]) => [
    source.items?.find((item) => item.key === key)?.path ?? key,
    Buffer.from(text, secret ? "base64" : "utf8"),
  ]);
}

/** Resolves to where the volume is on the host. What it makes goes under `parent`. */
export async function prepareVolume(volume, pod, parent, api) {
  if (volume.hostPath) return hostPathOf(volume.hostPath);
  const folder = `${parent}/volumes/${volume.name}`;
  mkdirSync(folder, { recursive: true });
  for (const source of volume.projected?.sources ?? [volume]) {
    for (const [name, content] of await filesOf(source, pod, api)) {
      mkdirSync(dirname(`${folder}/${name}`), { recursive: true });
      writeFileSync(`${folder}/${name}`, content);
    }
  }
  return folder;
}
