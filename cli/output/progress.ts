import { printable } from "../../libs/base/escape.js";
import { printNote } from "./terminal.js";

/** A state that lasts less than this is not worth a line. */
const DELAY_MS = { terminal: 100, log: 1_000 };

const FALLBACK_WINDOW = { rows: 24, columns: 80 };
const GREEN = 32;
const YELLOW = 33;

function statusSign(state: string): string {
  const isReady = state.startsWith("Ready");
  const sign = isReady ? "✓" : "·";
  if (process.env.NO_COLOR) return sign;
  return `\x1b[${isReady ? GREEN : YELLOW}m${sign}\x1b[0m`;
}

/** The escape sequence that moves the cursor up by some lines, and clears the screen from there down. */
function eraseLines(lineCount: number): string {
  return lineCount > 0 ? `\x1b[${lineCount}F\x1b[J` : "";
}

/**
 * Shows the state of several named things on standard error. On a terminal it redraws one block of lines.
 * Anywhere else, it prints a line whenever a state changes.
 */
export class ProgressDisplay {
  readonly #startedAtMs = performance.now();
  #shown: ReadonlyMap<string, string> = new Map();
  #latest: ReadonlyMap<string, string> = new Map();
  #timer: NodeJS.Timeout | undefined;
  #drawnLineCount = 0;

  /** Shows the states after a short delay, unless newer ones have replaced them by then. */
  show(statesByName: ReadonlyMap<string, string>): void {
    this.#latest = statesByName;
    this.#timer ??= setTimeout(() => this.flush(), process.stderr.isTTY ? DELAY_MS.terminal : DELAY_MS.log);
  }

  /** Shows the latest states now. */
  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;

    if (process.stderr.isTTY) this.#redraw(this.#latest);
    else this.#logChanges(this.#latest);
    this.#shown = new Map(this.#latest);
  }

  #logChanges(states: ReadonlyMap<string, string>): void {
    const elapsed = `${Math.round((performance.now() - this.#startedAtMs) / 1000)}s`.padStart(4);
    const gone = [...this.#shown.keys()].filter((name) => !states.has(name));
    const changed = [...states].filter(([name, state]) => this.#shown.get(name) !== state);
    printNote(
      ...gone.map((name) => `${elapsed}  ${name}: gone`),
      ...changed.map(([name, state]) => `${elapsed}  ${name}: ${state}`),
    );
  }

  #redraw(states: ReadonlyMap<string, string>): void {
    // A line that wraps, or a block that is taller than the window, could not be erased next time.
    const maxLines = Math.max(3, (process.stderr.rows || FALLBACK_WINDOW.rows) - 2);
    const maxWidth = (process.stderr.columns || FALLBACK_WINDOW.columns) - 3;
    const nameWidth = [...states.keys()].reduce((widest, name) => Math.max(widest, name.length), 0);

    const lines = [...states].slice(0, maxLines).map(([name, state]) => {
      const text = printable(`${name.padEnd(nameWidth)}  ${state}`).slice(0, maxWidth);
      return `${statusSign(state)} ${text}\n`;
    });
    if (states.size > maxLines) lines.push(`  and ${states.size - maxLines} more\n`);

    process.stderr.write(eraseLines(this.#drawnLineCount) + lines.join(""));
    this.#drawnLineCount = lines.length;
  }
}
