// Finds the volumes that are still attached to a drained node.
import type { NodeObject, Pod, PodVolume } from "../clients/api-objects.js";
import type { ApiServer } from "../clients/api-server.js";
import { hasCompleted } from "./pods.js";

type Attachment = Readonly<{
  metadata: Readonly<{ name: string }>;
  spec: Readonly<{ nodeName: string; source: Readonly<{ persistentVolumeName?: string }> }>;
  status?: Readonly<{ attached?: boolean }>;
}>;

/** With `resourceVersion=0` the API server answers from its cache, which matters in a cluster with many volumes. */
const ATTACHMENTS = "/apis/storage.k8s.io/v1/volumeattachments?resourceVersion=0";

function claimOf({ metadata }: Pod, volume: PodVolume): string | undefined {
  return volume.ephemeral ? `${metadata.name}-${volume.name}` : volume.persistentVolumeClaim?.claimName;
}

/**
 * Collects the names of these pods' PersistentVolumes, and the field names of all their volumes. The field names show
 * which plugins are in use, because a volume has one field that is named after its plugin, such as `iscsi`.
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

/** Resolves to the volumes' names. The volumes of pods that stay on the node are left out, as they never detach. */
export async function volumesToDetach(
  api: ApiServer,
  node: NodeObject,
  staying: readonly Pod[],
  signal: AbortSignal,
): Promise<string[]> {
  // A CSI volume leaves the Node's status when its detachment starts. Only its VolumeAttachment shows the end.
  const { items } = await api.require<{ items: Attachment[] }>(ATTACHMENTS, { signal });
  const csiVolumes = items
    .filter(({ spec, status }) => spec.nodeName === node.metadata.name && status?.attached)
    .map(({ metadata, spec }) => spec.source.persistentVolumeName ?? metadata.name);
  // Other volumes are known only by a name such as `kubernetes.io/iscsi/TARGET`, whose last part each plugin chooses.
  const pluginOf = (name: string): string => name.split("/")[1] ?? "";
  const otherVolumes = (node.status?.volumesAttached ?? [])
    .map(({ name }) => name)
    .filter((name) => pluginOf(name) !== "csi");
  if (csiVolumes.length + otherVolumes.length === 0) return [];

  const running = staying.filter((pod) => !hasCompleted(pod));
  const kept = await volumesOf(api, running, signal);
  return [
    ...csiVolumes.filter((name) => !kept.names.has(name)),
    ...otherVolumes.filter((name) => !kept.fields.has(pluginOf(name))),
  ];
}
