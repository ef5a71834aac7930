import { status } from "@grpc/grpc-js";
import type { Host, Machine, Pool, Project } from "../../../libs/api/index.js";
import { kinds, type Whole } from "../../../libs/api/kinds.js";
import { CLUSTER_LABEL, groupOf } from "../../../libs/api/labels.js";
import { redactResource } from "../../../libs/api/redaction/redact.js";
import { compareText, groupBy } from "../../../libs/base/order.js";
import { release } from "../../../libs/base/package-files.js";
import { machineUidOf } from "../../../libs/model/machine/records.js";
import { instanceSettingsOf } from "../../../libs/model/machine/settings.js";
import { isConnected, isSpare, isUnused } from "../../../libs/model/machine/spare-hosts.js";
import { capabilitiesOf } from "../../../libs/model/providers/index.js";
import { ARCHITECTURES } from "../../../libs/model/rules/machine.js";
import { ApiError, failedPrecondition } from "../../../libs/rpc/errors.js";
import type { Call } from "../../../libs/rpc/handlers.js";
import { findAgentBuilds, findEndpoint, findHubs } from "../../../libs/server/peers.js";
import type { ServiceContext } from "../../../libs/server/process/service.js";
import { getResource } from "../../../libs/server/resources/reads.js";
import type { Methods } from "./handlers.js";
import { Reach } from "./reach.js";

type ProjectCalls = Methods<
  "findAgentBuilds" | "getAgentVersion" | "getProjectSettings" | "getInstallation" | "getApiAddresses" | "listPools"
>;

function poolsOf(machines: readonly Whole<Machine>[], hosts: readonly Whole<Host>[]): Pool[] {
  const hostOf = new Map(hosts.map((host) => [machineUidOf(host), host]));
  const stateOf = ({ metadata, status: { firstReadyAt, failure } }: Whole<Machine>): string => {
    const host = hostOf.get(metadata.uid);
    if (host ? !isConnected(host) : failure?.reason === "Unreachable") return "unreachable";
    return firstReadyAt && !metadata.deletingSince ? "active" : "inactive";
  };
  const groups = groupBy(machines, (machine) => `${machine.metadata.labels[CLUSTER_LABEL] ?? ""} ${groupOf(machine)}`);
  return [...groups]
    .sort(([a], [b]) => compareText(a, b))
    .map(([key, members]) => {
      const [cluster = "", group = ""] = key.split(" ");
      const named = (state: string): string[] =>
        members.filter((machine) => stateOf(machine) === state).map(({ metadata }) => metadata.name);
      return {
        cluster,
        group,
        active: named("active"),
        inactive: named("inactive"),
        unreachable: named("unreachable"),
      };
    });
}

export function projectCalls({ store, installation }: ServiceContext): ProjectCalls {
  async function projectOf(call: Call, given: string): Promise<Whole<Project>> {
    return getResource(store, kinds.project, { project: "", name: (await Reach.of(store, call, given)).project });
  }

  return {
    getProjectSettings: {
      access: "member-read",
      async handle({ project }, call) {
        const stored = await projectOf(call, project);
        const { metadata, spec } = call.caller?.type === "agent" ? redactResource(kinds.project, stored) : stored;
        return {
          name: metadata.name,
          uid: metadata.uid,
          agentVersion: spec.agentVersion,
          instances: instanceSettingsOf(spec),
        };
      },
    },
    getAgentVersion: {
      access: "member-read",
      async handle({ project }, call) {
        const { metadata, spec } = await projectOf(call, project);
        if (spec.agentVersion === "")
          throw failedPrecondition("NOT_SET", `Project ${metadata.name} sets no agentVersion`);
        return { version: spec.agentVersion };
      },
    },
    getInstallation: {
      access: "known",
      async handle(_, call) {
        await Reach.of(store, call);
        return { id: installation.id, caCertificate: installation.trusted, release: release() };
      },
    },
    getApiAddresses: {
      access: "known",
      async handle(_, call) {
        await Reach.of(store, call);
        const servers = await findHubs(store);
        return { addresses: servers.map(({ address }) => address), servers };
      },
    },
    findAgentBuilds: {
      access: "known",
      async handle({ version, osFamily, architecture }, call) {
        await Reach.of(store, call);
        const { publicAddress } = await findEndpoint(store, "node-agent");
        // A build is JavaScript, and so runs wherever the agent does.
        const runsThere = ["", "debian", "rhel"].includes(osFamily) && ["", ...ARCHITECTURES].includes(architecture);
        const builds = (await findAgentBuilds(store)).filter(
          (build) => runsThere && build.version === (version || build.version),
        );
        if (builds.length === 0)
          throw new ApiError(
            status.NOT_FOUND,
            "NOT_FOUND",
            "the hub has no such build of the agent; add it to agent-builds in its data folder",
          );
        return {
          builds: builds.map((build) => ({
            ...build,
            url: `https://${publicAddress}/agent/builds/${build.version}.cjs`,
          })),
        };
      },
    },
    listPools: {
      access: "read",
      async handle({ project, provider: name }) {
        const { metadata, spec } = await getResource(store, kinds.provider, { project, name });
        const machines = await store.all(kinds.machine, metadata.project);
        const hosts = await store.all(kinds.host, metadata.project);
        const unused = (test: (host: Whole<Host>) => boolean): string[] =>
          hosts
            .filter((host) => capabilitiesOf(spec).usesExistingHosts && isUnused(host) && test(host))
            .map((host) => host.metadata.name);
        return {
          pools: poolsOf(
            machines.filter((machine) => machine.spec.provider === name),
            hosts,
          ),
          spareHosts: unused(isSpare),
          unreachableHosts: unused((host) => !isConnected(host)),
        };
      },
    },
  };
}
