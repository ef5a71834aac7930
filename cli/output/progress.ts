import { printable } from "../../libs/base/escape.js";
import { tell } from "./terminal.js";

/** States that pass quicker than this are not worth a line. */
const PAUSE_MS = process.stderr.isTTY ? 100 : 1_000;

/** A block that is redrawn on a terminal. Anywhere else, each line is printed when it changes. */
export class Progress {
  readonly #startedAtMs = performance.now();
  #shown = new Map<string, string>();
  #latest: ReadonlyMap<string, string> = new Map();
  #timer: NodeJS.Timeout | undefined;
  #drawnLines = 0;

  show(states: ReadonlyMap<string, string>): void {
    this.#latest = states;
    this.#timer ??= setTimeout(() => this.flush(), PAUSE_MS);
  }

  flush(): void {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const states = this.#latest;
    if (process.stderr.isTTY) this.#redraw(states);
    else {
      const seconds = `${Math.round((performance.now() - this.#startedAtMs) / 1000)}s`.padStart(4);
      const gone = [...this.#shown.keys()].filter((name) => !states.has(name)).map((name) => [name, "gone"]);
      const changed = [...states].filter(([name, state]) => this.#shown.get(name) !== state);
      tell(...[...gone, ...changed].map(([name, state]) => `${seconds}  ${name}: ${state}`));
    }
    this.#shown = new Map(states);
  }

  #redraw(states: ReadonlyMap<string, string>): void {
    const { columns, rows } = process.stderr;
    const room = Math.max(3, (rows || 24) - 2);
    const width = [...states.keys()].reduce((widest, name) => Math.max(widest, name.length), 0);
    // A line that wrapped, or a block taller than the window, could not be drawn over.
    const lines = [...states].slice(0, room).map(([name, state]) => {
      const text = printable(`${name.padEnd(width)}  ${state}`).slice(0, (columns || 80) - 3);
      const [colour, sign] = state.startsWith("Ready") ? [32, "✓"] : [33, "·"];
      return `${process.env.NO_COLOR ? sign : `\x1b[${colour}m${sign}\x1b[0m`} ${text}\n`;
    });
    if (states.size > room) lines.push(`  and ${states.size - room} more\n`);
    process.stderr.write(`${this.#drawnLines > 0 ? `\x1b[${this.#drawnLines}F\x1b[J` : ""}${lines.join("")}`);
    this.#drawnLines = lines.length;
  }
}
