// Which volumes a drained node has yet to give up.
import type { ApiServer } from "../clients/api-server.js";
import type { Node } from "./cordon.js";
import { hasCompleted, type Pod, type PodVolume } from "./pods.js";

type Attachment = Readonly<{
  metadata: Readonly<{ name: string }>;
  spec: Readonly<{ nodeName: string; source: Readonly<{ persistentVolumeName?: string }> }>;
  status?: Readonly<{ attached?: boolean }>;
}>;

/** The API server answers this from its memory, which matters in a cluster with many volumes. */
const ATTACHMENTS = "/apis/storage.k8s.io/v1/volumeattachments?resourceVersion=0";

function claimOf({ metadata }: Pod, volume: PodVolume): string | undefined {
  return volume.ephemeral ? `${metadata.name}-${volume.name}` : volume.persistentVolumeClaim?.claimName;
}

/**
 * The PersistentVolumes of these pods, and the fields of all their volumes. One of a volume's fields is named after
 * its plugin, such as `iscsi`.
 */
async function volumesOf(
  api: ApiServer,
  pods: readonly Pod[],
  signal: AbortSignal,
): Promise<Readonly<{ names: ReadonlySet<string>; fields: ReadonlySet<string> }>> {
  const names = new Set<string>();
  const sources: object[] = [];
  for (const pod of pods) {
    for (const volume of pod.spec.volumes ?? []) {
      sources.push(volume);
      const claimName = claimOf(pod, volume);
      if (claimName === undefined) continue;
      const claimPath = `/api/v1/namespaces/${pod.metadata.namespace}/persistentvolumeclaims/${claimName}`;
      const claim = await api.ifThere<{ spec: { volumeName?: string } }>(claimPath, { signal });
      const name = claim?.spec.volumeName;
      if (name === undefined) continue;
      names.add(name);
      const bound = await api.ifThere<{ spec: object }>(`/api/v1/persistentvolumes/${name}`, { signal });
      sources.push(bound?.spec ?? {});
    }
  }
  return { names, fields: new Set(sources.flatMap(Object.keys)) };
}

/** Resolves to their names. Those of the pods that stay are left out, as they would never detach. */
export async function volumesToDetach(
  api: ApiServer,
  node: Node,
  staying: readonly Pod[],
  signal: AbortSignal,
): Promise<string[]> {
  // A CSI volume leaves the Node's status when its detachment starts. Only its VolumeAttachment shows the end.
  const { items } = await api.require<{ items: Attachment[] }>(ATTACHMENTS, { signal });
  const ofCsi = items
    .filter(({ spec, status }) => spec.nodeName === node.metadata.name && status?.attached)
    .map(({ metadata, spec }) => spec.source.persistentVolumeName ?? metadata.name);
  // The others are known only by a name such as `kubernetes.io/iscsi/TARGET`, whose end each plugin makes up.
  const pluginOf = (name: string): string => name.split("/")[1] ?? "";
  const others = (node.status?.volumesAttached ?? [])
    .map(({ name }) => name)
    .filter((name) => pluginOf(name) !== "csi");
  if (ofCsi.length + others.length === 0) return [];

  const running = staying.filter((pod) => !hasCompleted(pod));
  const kept = await volumesOf(api, running, signal);
  return [
    ...ofCsi.filter((name) => !kept.names.has(name)),
    ...others.filter((name) => !kept.fields.has(pluginOf(name))),
  ];
}
