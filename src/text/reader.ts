/** The main agent's model, a user in Pi, or a user of the `pi-crews` command. */
export type Reader = "model" | "user" | "shell";

/** A command as this reader's user types it. */
export const commandText = (reader: Reader, words: string): string =>
  `${reader === "shell" ? "pi-crews" : "/crew"} ${words}`;
