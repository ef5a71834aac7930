import { entryOf } from "../../../../../libs/api/labels.js";
import { sortedEntries } from "../../../../../libs/base/order.js";
import { count } from "../../../../../libs/base/text.js";
import type { Blocked, Driver, DriverPlan, Step } from "../driver.js";
import type { BaseSystem } from "../host/base-system.js";
import { listFile, ownFileSteps } from "../host/own-files.js";
import { countIntegers, hasSurplus, sysctlMatches } from "./sysctl-values.js";

/** Named to sort after 99-sysctl.conf, which is /etc/sysctl.conf, as the last file wins. */
const BOOT_FILE = "/etc/sysctl.d/99-zz-oakum.conf";
/** A change of one of these resets other sysctls, so they are set first. */
const RESETS_OTHERS = /^net\.(ipv4\.ip_forward|ipv[46]\.conf\.all\.(forwarding|disable_ipv6))$/;

/** A declared sysctl. `shown` is the kernel's value, or undefined if it lacks the sysctl or does not let it be read. */
type Sysctl = Readonly<{ name: string; value: string; shown: string | undefined; isSet: boolean }>;

function inSettingOrder(sysctls: Readonly<Record<string, string>>): [string, string][] {
  const rank = (name: string): number => (RESETS_OTHERS.test(name) ? 0 : 1);
  return sortedEntries(sysctls).sort(([a], [b]) => rank(a) - rank(b));
}

/**
 * Returns the lines of the boot file. A value gets its line once the kernel has taken it, and until then the sysctl
 * keeps the line that it has. So a refused value never fails a boot, and a reboot brings no value that has had no
 * trial.
 */
function bootLines(sysctls: readonly Sysctl[], presentFile: string): string[] {
  const presentLines = presentFile.split("\n");
  return sysctls.flatMap(({ name, value, isSet }) =>
    isSet ? `${name} = ${value}` : (presentLines.find((line) => line.startsWith(`${name} = `)) ?? []),
  );
}

function checkSurplus({ name, value, shown }: Sysctl): Blocked | undefined {
  if (shown === undefined || !hasSurplus(name, value, shown)) return undefined;
  const capacity = count(countIntegers(name, shown) ?? 0, "number");
  return {
    target: name,
    message: `it holds ${capacity}, and the kernel would drop the rest of "${value}"; remove that`,
  };
}

function warnOfRounding({ name, value, shown, isSet }: Sysctl): string | undefined {
  if (!isSet || shown === undefined || sysctlMatches(name, value, shown)) return undefined;
  return countIntegers(name, shown) ? `sysctl ${name}: the kernel keeps ${value} as ${shown}` : undefined;
}

/** Sets sysctls in the running kernel, and lists them for the next boot. */
export function sysctlsDriver(system: BaseSystem): Driver {
  const { kernel, files, notes } = system;

  async function observe(name: string, value: string): Promise<Sysctl> {
    const shown = await kernel.sysctl(name);
    if (shown !== undefined && sysctlMatches(name, value, shown)) return { name, value, shown, isSet: true };
    const echo = entryOf(notes.values.sysctlEchoes ?? {}, name);
    const isEchoed = echo?.written === value && echo.shown === shown;
    return { name, value, shown, isSet: isEchoed && (await kernel.hasSysctl(name)) };
  }

  async function set(name: string, value: string): Promise<void> {
    const before = await kernel.sysctl(name);
    try {
      await kernel.setSysctl(name, value);
    } catch (error) {
      // The kernel keeps the numbers of a vector that come before the one that it refuses.
      if (before !== undefined && (await kernel.sysctl(name)) !== before) await kernel.setSysctl(name, before);
      throw error;
    }

    const shown = await kernel.sysctl(name);
    if (shown !== undefined && sysctlMatches(name, value, shown)) return;
    // The kernel has rounded or reworded the value, or hides it. Only this note can tell that from drift.
    await notes.change(({ sysctlEchoes }) => ({
      sysctlEchoes: { ...sysctlEchoes, [name]: { written: value, shown } },
    }));
  }

  function setStep({ name, value, shown }: Sysctl): Step {
    return {
      action: "set",
      target: name,
      detail: `${shown ?? "unknown"} → ${value}`,
      waves: (state) => entryOf(state.sysctls, name),
      apply: () => set(name, value),
    };
  }

  return {
    area: "sysctl",
    async plan({ state }): Promise<DriverPlan> {
      const sysctls = await Promise.all(inSettingOrder(state.sysctls).map(([name, value]) => observe(name, value)));
      const unset = sysctls.filter(({ isSet }) => !isSet);
      const settable = unset.filter((sysctl) => checkSurplus(sysctl) === undefined);

      const presentFile = unset.length > 0 ? await files.read(BOOT_FILE) : undefined;
      const lines = bootLines(sysctls, presentFile?.toString() ?? "");
      const fileSteps = (await ownFileSteps(system, "sysctl", listFile(BOOT_FILE, lines))).map(
        (step): Step => (step.quiet ? step : { ...step, waves: (profile) => profile.sysctls }),
      );

      // The boot file is written in a later pass, once the values are set, but a plan shows that already.
      const lacksLine = settable.some(({ name, value }) => !lines.includes(`${name} = ${value}`));
      const laterWrite = { action: "write", target: BOOT_FILE, detail: "" };
      return {
        steps: [...settable.map(setStep), ...fileSteps],
        expected: lacksLine && fileSteps.length === 0 ? [laterWrite] : [],
        blocked: unset.flatMap((sysctl) => checkSurplus(sysctl) ?? []),
        warnings: sysctls.flatMap((sysctl) => warnOfRounding(sysctl) ?? []),
        watched: sysctls.length > 0 ? [BOOT_FILE] : [],
      };
    },
  };
}
