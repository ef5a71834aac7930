import { status } from "@grpc/grpc-js";
import type { FindAgentBuildsRequest, Project } from "../../../../libs/api/index.js";
import type { Whole } from "../../../../libs/api/kind.js";
import { kinds } from "../../../../libs/api/kinds.js";
import { redactResource } from "../../../../libs/api/redaction/redact.js";
import { release } from "../../../../libs/base/package-files.js";
import { instanceSettingsOf } from "../../../../libs/model/machine/settings.js";
import { ARCHITECTURES } from "../../../../libs/model/rules/machine.js";
import { ApiError, failedPrecondition } from "../../../../libs/rpc/errors.js";
import type { Call } from "../../../../libs/rpc/handlers.js";
import { findAgentBuilds, findEndpoint, findHubs } from "../../../../libs/server/peers.js";
import type { ServiceContext } from "../../../../libs/server/process/service.js";
import { MachineAccess } from "../machine-access.js";
import type { Methods } from "../methods.js";

export type ProjectCalls = Methods<
  "findAgentBuilds" | "getAgentVersion" | "getProjectSettings" | "getInstallation" | "getApiAddresses"
>;

/** A build is JavaScript, so it runs wherever the agent does. An empty field of the request matches everything. */
function isSupportedPlatform({ osFamily, architecture }: FindAgentBuildsRequest): boolean {
  return ["", "debian", "rhel"].includes(osFamily) && ["", ...ARCHITECTURES].includes(architecture);
}

export function projectCalls({ store, installation }: ServiceContext): ProjectCalls {
  async function readProject(call: Call, name: string): Promise<Whole<Project>> {
    const access = await MachineAccess.of(store, call, name);
    return access.readProject();
  }

  /** Refuses an agent whose host has been deleted. */
  async function requireLiveCaller(call: Call): Promise<void> {
    await MachineAccess.of(store, call);
  }

  return {
    getProjectSettings: {
      access: "member-read",
      async handle({ project }, call) {
        const stored = await readProject(call, project);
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
        const { metadata, spec } = await readProject(call, project);
        if (spec.agentVersion === "") {
          throw failedPrecondition("NOT_SET", `Project ${metadata.name} sets no agentVersion`);
        }
        return { version: spec.agentVersion };
      },
    },
    getInstallation: {
      access: "known",
      async handle(_, call) {
        await requireLiveCaller(call);
        return { id: installation.id, caCertificate: installation.trusted, release: release() };
      },
    },
    getApiAddresses: {
      access: "known",
      async handle(_, call) {
        await requireLiveCaller(call);
        const servers = await findHubs(store);
        return { addresses: servers.map(({ address }) => address), servers };
      },
    },
    findAgentBuilds: {
      access: "known",
      async handle(request, call) {
        await requireLiveCaller(call);
        const { publicAddress } = await findEndpoint(store, "node-agent");
        const allBuilds = await findAgentBuilds(store);
        const builds = allBuilds.filter(({ version }) => request.version === "" || version === request.version);
        if (builds.length === 0 || !isSupportedPlatform(request)) {
          const message = "the hub has no such build of the agent; add it to agent-builds in its data folder";
          throw new ApiError(status.NOT_FOUND, "NOT_FOUND", message);
        }
        const urlOf = (version: string): string => `https://${publicAddress}/agent/builds/${version}.cjs`;
        return { builds: builds.map((build) => ({ ...build, url: urlOf(build.version) })) };
      },
    },
  };
}
