// The commands that change one field of a stored cluster.
import { status } from "@grpc/grpc-js";
import { type ClusterSpec, GroupTopology } from "../../libs/api/index.js";
import { kinds, toResource } from "../../libs/api/kinds.js";
import { CONTROL_PLANE } from "../../libs/api/labels.js";
import { UsageError } from "../../libs/base/errors.js";
import { quote, suggest } from "../../libs/base/text.js";
import { ApiError } from "../../libs/rpc/errors.js";
import { type ProjectOptions, withApi } from "../client/connect.js";
import { getOne } from "../client/resources.js";
import { showChanges } from "../output/changes.js";
import { warn } from "../output/terminal.js";
import { type DestroyOptions, finishApply, type WaitOptions } from "./apply.js";

type EditOptions = ProjectOptions & WaitOptions & DestroyOptions & Readonly<{ plan?: boolean }>;

const MAX_TRIES = 5;

function editCluster(
  command: string,
  name: string,
  options: EditOptions,
  edit: (spec: ClusterSpec) => void,
): Promise<void> {
  return withApi(command, async (api) => {
    for (let tries = 1; ; tries++) {
      const resource = await getOne(api, kinds.cluster, options.project, name);
      edit(resource.spec);
      const request = { resources: [toResource({ kind: kinds.cluster, resource })], matchGenerations: true };
      try {
        if (!options.plan)
          return await finishApply(api, await api.apply({ ...request, allowDestroy: options.allowDestroy }), options);
        const { changes, warnings } = await api.plan({ ...request, deletions: undefined });
        warn(warnings);
        return showChanges(changes, options);
      } catch (error) {
        if (!(error instanceof ApiError)) throw error;
        const problems = error.violations.map(
          ({ field, description }) => `${field.replace(/^resources\[0\]\./, "")}: ${description}`,
        );
        if (problems.length > 0) throw new UsageError(problems.join("\n"));
        if (error.code !== status.ABORTED || tries === MAX_TRIES) throw error;
      }
    }
  });
}

function groupNamed(spec: ClusterSpec, name: string): GroupTopology {
  if (name === CONTROL_PLANE) {
    spec.controlPlane ??= GroupTopology.create();
    return spec.controlPlane;
  }
  const groups = [...(spec.workers?.deployments ?? []), ...(spec.workers?.pools ?? [])];
  const found = groups.find((group) => group.name === name);
  if (found) return found;
  throw new UsageError(
    `the cluster has no group named ${quote(name)}; ${suggest(name, [...(spec.version ? [CONTROL_PLANE] : []), ...groups.map((group) => group.name)])}`,
  );
}

export function scale(cluster: string, group: string, replicas: string, options: EditOptions): Promise<void> {
  if (!/^(0|[1-9]\d{0,8})$/.test(replicas)) throw new UsageError(`${quote(replicas)} is not a number of machines`);
  return editCluster("scale", cluster, options, (spec) =>
    Object.assign(groupNamed(spec, group), { replicas: Number(replicas) }),
  );
}

export function upgrade(cluster: string, version: string, options: EditOptions): Promise<void> {
  return editCluster("upgrade", cluster, options, (spec) => Object.assign(spec, { version }));
}

export function setPaused(cluster: string, paused: boolean, options: EditOptions): Promise<void> {
  return editCluster(paused ? "pause" : "resume", cluster, options, (spec) => Object.assign(spec, { paused }));
}
