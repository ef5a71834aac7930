import { createHash } from "node:crypto";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { parse } from "yaml";

const parsed = new Map();

function podOf(text, nodeName) {
  const pod = parse(text);
  const uid = createHash("md5")
    .update(JSON.stringify([pod, nodeName]))
    .digest("hex");
  const { name, namespace = "default", labels, annotations } = pod.metadata;
  const own = { "kubernetes.io/config.hash": uid, "kubernetes.io/config.source": "file" };
  return {
    metadata: { name: `${name}-${nodeName}`, namespace, uid, labels, annotations: { ...annotations, ...own } },
    spec: { ...pod.spec, nodeName, tolerations: [{ operator: "Exists", effect: "NoExecute" }] },
  };
}

/** As with a real kubelet, every file counts whose name has no dot in front, and one that is no pod is passed over. */
export function readStaticPods(folder, nodeName) {
  return (existsSync(folder) ? readdirSync(folder) : []).flatMap((name) => {
    try {
      if (name.startsWith(".")) return [];
      const text = readFileSync(`${folder}/${name}`, "utf8");
      if (!parsed.has(text)) parsed.set(text, podOf(text, nodeName));
      return parsed.get(text);
    } catch {
      return [];
    }
  });
}

export const mirroredUid = ({ metadata }) => metadata.annotations?.["kubernetes.io/config.mirror"];

export function mirrorOf({ metadata: { uid, annotations, ...metadata }, spec }, node) {
  const ownerReferences = [{ ...node, controller: true }];
  const marked = { ...annotations, "kubernetes.io/config.mirror": uid };
  return { metadata: { ...metadata, ownerReferences, annotations: marked }, spec };
}
