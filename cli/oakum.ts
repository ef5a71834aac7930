import { adoptCommand } from "./commands/adopt/command.js";
import { agentPackageCommand } from "./commands/agent-package/command.js";
import { applyCommand } from "./commands/apply/command.js";
import { backupCommand } from "./commands/backup/command.js";
import { caCommands } from "./commands/ca/command.js";
import { clusterCommands } from "./commands/cluster/command.js";
import { completeLineCommand, completionCommand } from "./commands/completion/command.js";
import { dashboardCommand } from "./commands/dashboard/command.js";
import { deleteCommand } from "./commands/delete/command.js";
import { demoCommand } from "./commands/demo/command.js";
import { destroyCommand } from "./commands/destroy/command.js";
import { doctorCommand } from "./commands/doctor/command.js";
import { eventsCommand } from "./commands/events/command.js";
import { getCommand } from "./commands/get/command.js";
import { gitCommands } from "./commands/git/command.js";
import { healthCommand } from "./commands/health/command.js";
import { hostCommands } from "./commands/host/command.js";
import { identityCommands } from "./commands/identity/command.js";
import { importCommands } from "./commands/import/command.js";
import { initCommand } from "./commands/init/command.js";
import { kubeconfigCommand } from "./commands/kubeconfig/command.js";
import { localCommands } from "./commands/local/command.js";
import { logsCommand } from "./commands/logs/command.js";
import { machineCommands } from "./commands/machine/command.js";
import { masterKeyCommands } from "./commands/master-key/command.js";
import { pauseCommand } from "./commands/pause/command.js";
import { planCommand } from "./commands/plan/command.js";
import { providerCommands } from "./commands/provider/command.js";
import { releaseCommand } from "./commands/release/command.js";
import { restoreCommand } from "./commands/restore/command.js";
import { resumeCommand } from "./commands/resume/command.js";
import { rolloutCommands } from "./commands/rollout/command.js";
import { scaleCommand } from "./commands/scale/command.js";
import { schemaCommand } from "./commands/schema/command.js";
import { secretCommands } from "./commands/secret/command.js";
import { serveCommand } from "./commands/serve/command.js";
import { serverPackageCommand } from "./commands/server-package/command.js";
import { statusCommand } from "./commands/status/command.js";
import { tokenCommands } from "./commands/token/command.js";
import { upCommand } from "./commands/up/command.js";
import { upgradeCommand } from "./commands/upgrade/command.js";
import { validateCommand } from "./commands/validate/command.js";
import { whyCommand } from "./commands/why/command.js";
import { createProgram } from "./program/create.js";
import { withHandler, withHandlers } from "./program/define.js";

/** The `oakum` command. Help and the command reference list the commands in this order. */
export const program = createProgram(
  "Keeps fleets of ordinary Linux machines in the state that a few YAML files declare.",
  [
    withHandler(demoCommand, () => import("./commands/demo/run.js")),
    withHandler(initCommand, () => import("./commands/init/run.js")),
    withHandler(upCommand, () => import("./commands/up/run.js")),
    withHandler(serveCommand, () => import("./commands/serve/run.js")),
    withHandler(serverPackageCommand, () => import("./commands/server-package/run.js")),
    withHandler(validateCommand, () => import("./commands/validate/run.js")),
    withHandler(planCommand, () => import("./commands/plan/run.js")),
    withHandler(applyCommand, () => import("./commands/apply/run.js")),
    withHandler(getCommand, () => import("./commands/get/run.js")),
    withHandler(deleteCommand, () => import("./commands/delete/run.js")),
    withHandler(statusCommand, () => import("./commands/status/run.js")),
    withHandler(eventsCommand, () => import("./commands/events/run.js")),
    withHandler(scaleCommand, () => import("./commands/scale/run.js")),
    withHandler(upgradeCommand, () => import("./commands/upgrade/run.js")),
    withHandler(pauseCommand, () => import("./commands/pause/run.js")),
    withHandler(resumeCommand, () => import("./commands/resume/run.js")),
    withHandler(whyCommand, () => import("./commands/why/run.js")),
    withHandlers(importCommands, () => import("./commands/import/run.js")),
    withHandlers(hostCommands, () => import("./commands/host/run.js")),
    withHandler(logsCommand, () => import("./commands/logs/run.js")),
    withHandlers(tokenCommands, () => import("./commands/token/run.js")),
    withHandler(agentPackageCommand, () => import("./commands/agent-package/run.js")),
    withHandlers(machineCommands, () => import("./commands/machine/run.js")),
    withHandlers(providerCommands, () => import("./commands/provider/run.js")),
    withHandler(kubeconfigCommand, () => import("./commands/kubeconfig/run.js")),
    withHandler(adoptCommand, () => import("./commands/adopt/run.js")),
    withHandler(releaseCommand, () => import("./commands/release/run.js")),
    withHandlers(clusterCommands, () => import("./commands/cluster/run.js")),
    withHandlers(rolloutCommands, () => import("./commands/rollout/run.js")),
    withHandlers(gitCommands, () => import("./commands/git/run.js")),
    withHandlers(secretCommands, () => import("./commands/secret/run.js")),
    withHandler(destroyCommand, () => import("./commands/destroy/run.js")),
    withHandlers(identityCommands, () => import("./commands/identity/run.js")),
    withHandlers(masterKeyCommands, () => import("./commands/master-key/run.js")),
    withHandlers(caCommands, () => import("./commands/ca/run.js")),
    withHandler(backupCommand, () => import("./commands/backup/run.js")),
    withHandler(restoreCommand, () => import("./commands/restore/run.js")),
    withHandler(doctorCommand, () => import("./commands/doctor/run.js")),
    withHandler(healthCommand, () => import("./commands/health/run.js")),
    withHandlers(localCommands, () => import("./commands/local/run.js")),
    withHandler(dashboardCommand, () => import("./commands/dashboard/run.js")),
    withHandler(schemaCommand, () => import("./commands/schema/run.js")),
    withHandler(completionCommand, () => import("./commands/completion/run.js")),
    withHandler(completeLineCommand, () => import("./commands/completion/run-complete-line.js")),
  ],
);
