// What the crew keeps in the parent session. Each record holds only what is new, so their size grows with the work done.
import type { InferOutput } from "valibot";
import type { Message, Result } from "../contract/results.ts";
import type { childStateSchema, recordSchema } from "./record-schema.ts";

export type CrewRecord = InferOutput<typeof recordSchema>;
/** The fields that one kind of record has beside its kind and its child's name. */
type FieldsOf<Kind> = Omit<Extract<CrewRecord, { kind: Kind }>, "kind" | "name">;

/** What is fixed when a child is admitted. */
export type ChildDefinition = FieldsOf<"admitted">["charter"];
export type OwnWorktreeRules = Omit<Extract<ChildDefinition["workplace"], { kind: "own" }>, "kind">;
export type ChildState = InferOutput<typeof childStateSchema>;
export type Mail = FieldsOf<"mailed">;
export type Ending = FieldsOf<"ended">;
/** What the user did to a child, in the words for the parent. */
export type UserAction = FieldsOf<"acted">;

/** A reopened session's records in order, and the news among them that the parent never received. */
export type History = { records: CrewRecord[]; undelivered: { results: Result[]; messages: Message[] } };
