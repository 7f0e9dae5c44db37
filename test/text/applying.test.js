import test from "ava";
import { landingText } from "../../src/text/applying.ts";

const NONE = { paths: [], omitted: 0 };
const landing = { state: "would_apply", run: 1, changed: { paths: ["a.txt"], omitted: 0 }, rejected: NONE };

test("an apply's answer says what is known of the result's check and review", (t) => {
  const verdict = (checkPassed, ...reviewedBy) =>
    landingText(landing, { address: "api", reader: "user", checkPassed, reviewedBy }).split("\n").at(-1);
  t.is(verdict(null), "No check or review of this exact result is on record.");
  t.is(verdict(true), "This exact result passed its check. No review of it is on record.");
  t.is(verdict(null, "a", "b"), "This exact result was reviewed by a, b. No check of it is on record.");
  t.is(verdict(false, "a"), "This exact result FAILED its check and was reviewed by a.");
});
