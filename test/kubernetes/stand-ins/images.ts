// An image of Kubernetes or etcd is the real program of that name and tag. Any other is a small web server.
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { NODE, PROGRAMS, REGISTRY } from "./places.js";

const PULLED = "/var/lib/containerd/pulled";
const markOf = (image) => `${PULLED}/${encodeURIComponent(image)}`;

export function parseImage(image) {
  const [name, tag = "latest"] = image.split("@")[0].split("/").at(-1).split(":");
  return { name, tag, isReal: /^(kube-(apiserver|controller-manager|scheduler|proxy)|etcd)$/.test(name) };
}

export const isPulled = (image) => existsSync(markOf(image));

export function pull(image) {
  const { name, tag, isReal } = parseImage(image);
  if (isReal ? !existsSync(`${REGISTRY}/${name}/${tag}`) : tag === "missing")
    throw new Error(`failed to pull and unpack image "${image}": not found`);
  mkdirSync(PULLED, { recursive: true });
  writeFileSync(markOf(image), "");
}

export function commandOf({ image, command = [], args = [], ports = [], readinessProbe }) {
  const { name, tag, isReal } = parseImage(image);
  if (isReal) return [`${REGISTRY}/${name}/${tag}/${basename(command[0] ?? name)}`, ...command.slice(1), ...args];
  const declared = ports.filter(({ protocol }) => protocol !== "UDP").map(({ containerPort }) => containerPort);
  const listened = new Set([...declared, readinessProbe?.httpGet?.port].filter(Number.isInteger));
  return [NODE, `${PROGRAMS}/web.cjs`, ...[...listened].map(String)];
}
