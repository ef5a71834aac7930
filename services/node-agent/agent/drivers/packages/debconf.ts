// Gives debconf the answers to the questions that Debian's packages ask when they are installed.
import type { DebconfAnswer } from "../../../../../libs/api/index.js";
import { entryOf } from "../../../../../libs/api/labels.js";
import { digestOf } from "../../../../../libs/base/digest.js";
import { readText } from "../../../../../libs/base/files.js";
import { lastLines, MissingProgramError, tryRun } from "../../../../../libs/base/programs.js";
import type { HostArea } from "../area.js";
import { type Driver, type DriverPlan, missingTargets, planEach, type Step, WaitError } from "../driver.js";
import type { HostBackend } from "../host/backend.js";
import type { BaseSystem } from "../host/base-system.js";
import { withEntry } from "../with-entry.js";

type Debconf = Readonly<{
  /** Resolves to the answers by question, without the passwords. */
  answers(): Promise<ReadonlyMap<string, string>>;
  set(question: string, answer: DebconfAnswer): Promise<void>;
}>;

/** Reading this takes a millisecond, where debconf's own programs take a tenth of a second and a lock. */
const DATABASE = "/var/cache/debconf/config.dat";

async function readAnswers(): Promise<Map<string, string>> {
  const paragraphs = ((await readText(DATABASE)) ?? "").split("\n\n");
  const fieldOf = (paragraph: string, name: string): string | undefined =>
    new RegExp(`^${name}: ?(.*)$`, "m").exec(paragraph)?.[1];
  return new Map(
    paragraphs.flatMap((paragraph) => {
      const value = fieldOf(paragraph, "Value");
      return value === undefined ? [] : [[fieldOf(paragraph, "Name") ?? "", value] as const];
    }),
  );
}

async function setAnswer(question: string, answer: DebconfAnswer): Promise<void> {
  const input = `${answer.package} ${question} ${answer.type} ${answer.value}\n`;
  const { code, stderr } = await tryRun(["debconf-set-selections"], { input, timeoutMs: 60_000 }).catch(
    (error: unknown) => {
      if (!(error instanceof MissingProgramError)) throw error;
      throw new Error('this host has no debconf; give the answer when: host.facts.osFamily == "debian"');
    },
  );
  if (code === 0) return;
  if (stderr.includes("is locked")) throw new WaitError("another program has locked debconf's database");
  throw new Error(`debconf refuses it: ${answer.type === "password" ? `exit status ${code}` : lastLines(stderr)}`);
}

const debconfBackend: HostBackend<Debconf> = {
  real: () => ({ answers: readAnswers, set: setAnswer }),
  simulated({ section, update }) {
    const answers = section<Record<string, string>>("debconf", {});
    return {
      answers: async () => new Map(Object.entries(answers)),
      set: (question, { type, value }) =>
        update(() => Object.assign(answers, { [question]: type === "password" ? "" : value })),
    };
  },
};

function debconfDriver({ open, notes }: BaseSystem): Driver {
  const debconf = open(debconfBackend);

  function passwordStep(question: string, answer: DebconfAnswer): Step | undefined {
    const digest = digestOf([question, answer.value]);
    if (entryOf(notes.values.debconfPasswords ?? {}, question) === digest) return undefined;
    async function apply(): Promise<void> {
      await debconf.set(question, answer);
      await notes.change(({ debconfPasswords }) => ({
        debconfPasswords: withEntry(debconfPasswords, question, digest),
      }));
    }
    return { action: "answer", target: question, detail: "with a password", apply };
  }

  return {
    area: "debconf",
    async plan({ state }): Promise<DriverPlan> {
      if (Object.keys(state.debconf).length === 0) return { steps: [] };
      const answers = await debconf.answers();
      const plan = await planEach(state.debconf, async (question, answer) => {
        if (answer.type === "password") return passwordStep(question, answer);
        if (answers.get(question) === answer.value) return undefined;
        return { action: "answer", target: question, detail: "", apply: () => debconf.set(question, answer) };
      });
      return { ...plan, missing: missingTargets(plan, "answer"), watched: [DATABASE] };
    },
  };
}

export const debconfArea: HostArea<Record<string, DebconfAnswer>> = {
  pipeline: "software",
  createDrivers: (system) => [debconfDriver(system)],
  onFailedTrial: "keep",
  baseline: "none",
  leftovers: (declared) => ({ "debconf answer": Object.keys(declared) }),
};
