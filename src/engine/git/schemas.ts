// Git's values as they appear in stored records.
import * as v from "valibot";
import { type GitPath, isSafePath } from "./git-path.ts";
import { type CommitId, isObjectId, type TreeId } from "./objects.ts";

const textThat = <T extends string>(holds: (text: string) => boolean) =>
  v.custom<T>((value) => typeof value === "string" && holds(value));

export const objectId = textThat(isObjectId);
export const commitId = textThat<CommitId>(isObjectId);
export const treeId = textThat<TreeId>(isObjectId);

/** A path that stays inside a working tree and outside `.git`. */
export const safePath = textThat<GitPath>(isSafePath);

export const count = v.pipe(v.number(), v.safeInteger(), v.minValue(0));
export const time = v.pipe(v.number(), v.finite());
