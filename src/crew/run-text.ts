import { LATER_ANSWER } from "../text/evidence.ts";
import type { PromptEnd } from "./child-port.ts";

/** What a child wrote over the prompts of one run: all its answers, or without any, its last remark. */
export class RunText {
  #answers = "";
  #remark = "";
  #isCut = false;

  get text(): string {
    return this.#answers || this.#remark;
  }

  add({ kind, text, isRemark }: PromptEnd): void {
    if (isRemark) this.#remark = text || this.#remark;
    else if (text) {
      this.#answers += (this.#answers && !this.#isCut ? LATER_ANSWER : "") + text;
      this.#isCut = kind === "cut";
    }
    // A remark that is followed by silence would pass for the report.
    if (kind === "empty") this.#remark = "";
  }
}
