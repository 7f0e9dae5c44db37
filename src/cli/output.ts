// All that the command writes. Answers go to standard output, and problems and progress to standard error.
import type { Progress } from "../engine/index.ts";
import { printable, printableLine } from "../text/terminal.ts";

export const EXIT = { done: 0, refused: 1, wrongCall: 2, cancelled: 130 };

/** Control characters are shown as text. Tabs stay, since they matter in a diff. */
export function print(text: string): void {
  process.stdout.write(`${text.split("\t").map(printable).join("\t")}\n`);
}

/** In ASCII, since `JSON.stringify` lets through some characters that a terminal acts on. */
export function printJson(value: unknown): void {
  const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  process.stdout.write(`${JSON.stringify(value, null, 2).replace(/[^\n -~]/g, escaped)}\n`);
}

export function complain(problem: string, usage?: string): void {
  process.stderr.write(`pi-crews: ${printableLine(problem)}\n${usage ? `\n${usage}\n` : ""}`);
}

const STEPS = { copying: "Copying", reading: "Reading" };
const REDRAW_MS = 100;
const ERASE_LINE = "\r\x1b[K";

/** One line that counts files, on a terminal only. */
export class ProgressLine {
  #drawnAt: number | undefined;

  readonly show = ({ step, done, total }: Progress): void => {
    if (!process.stderr.isTTY || process.env.TERM === "dumb") return;
    if (this.#drawnAt !== undefined && performance.now() - this.#drawnAt < REDRAW_MS) return;
    this.#drawnAt = performance.now();
    process.stderr.write(`${ERASE_LINE}${STEPS[step]} files: ${done} of ${total}`);
  };

  erase(): void {
    if (this.#drawnAt !== undefined) process.stderr.write(ERASE_LINE);
    this.#drawnAt = undefined;
  }
}
