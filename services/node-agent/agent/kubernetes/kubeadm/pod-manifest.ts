// The manifest of a static pod that kubeadm has written, with only the fields that the agent reads or edits.

type HttpProbe = Readonly<{
  httpGet?: Readonly<{ host?: string; port: number | string; path: string; scheme?: string }>;
}>;

export type PodContainer = {
  image: string;
  command?: string[];
  args?: string[];
  ports?: { name: string; containerPort: number }[];
  volumeMounts?: { name: string; mountPath: string }[];
  readinessProbe?: HttpProbe;
  livenessProbe?: HttpProbe;
};

export type PodManifest = {
  metadata: { annotations?: Record<string, string> };
  spec: {
    containers: PodContainer[];
    volumes?: { name: string; hostPath?: { path: string } }[];
  };
};

/** Returns the value of `--NAME=VALUE` on a container's command line. If the flag is repeated, the last one counts. */
export function flagOf({ command = [], args = [] }: PodContainer, name: string): string | undefined {
  const prefix = `--${name}=`;
  return [...command, ...args].findLast((arg) => arg.startsWith(prefix))?.slice(prefix.length);
}
