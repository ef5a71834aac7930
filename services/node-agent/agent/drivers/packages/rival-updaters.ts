// Finds other programs that install updates by themselves, outside oakum's window and budget.
import { join } from "node:path";
import { namesIn, readText } from "../../../../../libs/base/files.js";
import { run } from "../../../../../libs/base/programs.js";
import type { FileStore } from "../host/file-store.js";
import type { ServiceManager } from "../host/service-manager.js";
import { stampOf } from "./file-stamp.js";

const APT_SETTINGS = "/etc/apt/apt.conf";
const APT_SETTINGS_FOLDER = "/etc/apt/apt.conf.d";
const DNF_SETTINGS = "/etc/dnf/automatic.conf";
/** Early releases of dnf 5 have the settings here. */
const DNF5_SETTINGS = "/etc/dnf/dnf5-plugins/automatic.conf";

type OtherUpdater = Readonly<{
  name: string;
  timer: string;
  /** A file of the updater's package, which shows that it is installed. */
  path: string;
  /** Resolves to whether the updater is set to install what it finds. */
  installs(): Promise<boolean>;
}>;

/** Reads `apt-config dump`. The interval is in days unless it has a unit, and may also be `always`. */
function runsUnattendedUpgrades(settings: string): boolean {
  const settingOf = (key: string): string | undefined =>
    new RegExp(`^APT::Periodic::${key} "(.*)";$`, "im").exec(settings)?.[1];
  return settingOf("Enable") !== "0" && !/^(0+[smhd]?)?$/.test(settingOf("Unattended-Upgrade") ?? "");
}

/** Reads dnf-automatic's settings. By default it only downloads. */
function appliesUpdates(settings: string): boolean {
  const value = [...settings.matchAll(/^apply_updates\s*=\s*(\w+)/gm)].at(-1)?.[1] ?? "no";
  return /^(1|yes|true|on)$/i.test(value);
}

async function dnfApplies(paths: readonly string[]): Promise<boolean> {
  const texts = await Promise.all(paths.map((path) => readText(path)));
  return appliesUpdates(texts.join("\n"));
}

/** Returns a function that resolves to a warning for each other program that installs updates on its own schedule. */
export function rivalUpdaterFinder({
  files,
  services,
}: Readonly<{ files: FileStore; services: ServiceManager }>): () => Promise<string[]> {
  /** apt is asked again only when its settings have changed. */
  let known: Readonly<{ stamp: string; isOn: boolean }> | undefined;

  async function aptInstalls(): Promise<boolean> {
    const parts = (await namesIn(APT_SETTINGS_FOLDER)).map((name) => join(APT_SETTINGS_FOLDER, name));
    const stamp = stampOf([APT_SETTINGS, APT_SETTINGS_FOLDER, ...parts]);
    if (known?.stamp !== stamp) {
      known = { stamp, isOn: runsUnattendedUpgrades(await run(["apt-config", "dump", "APT::Periodic"])) };
    }
    return known.isOn;
  }

  const dnfRival = (name: string, timer: string, installs: OtherUpdater["installs"]): OtherUpdater => ({
    name,
    timer,
    path: `/usr/lib/systemd/system/${timer}`,
    installs,
  });
  const rivals: OtherUpdater[] = [
    {
      name: "unattended-upgrades",
      timer: "apt-daily-upgrade.timer",
      path: "/usr/bin/unattended-upgrade",
      installs: aptInstalls,
    },
    dnfRival("dnf-automatic", "dnf-automatic-install.timer", async () => true),
    dnfRival("dnf-automatic", "dnf-automatic.timer", () => dnfApplies([DNF_SETTINGS])),
    dnfRival("dnf5-automatic", "dnf5-automatic.timer", () => dnfApplies([DNF5_SETTINGS, DNF_SETTINGS])),
  ];

  return async () => {
    const warnings: string[] = [];
    for (const { name, timer, path, installs } of rivals) {
      // Asking systemd starts a process, so that check comes last.
      if ((await files.observe(path)).type === "missing" || !(await installs())) continue;
      const [status] = await services.observe([timer]);
      if (status?.run === undefined) continue;
      warnings.push(
        `${name} also installs updates, outside the window and the budget; declare the service ${timer} stopped`,
      );
    }
    return warnings;
  };
}
