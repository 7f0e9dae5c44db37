import test from "ava";
import { verdictText } from "../../src/text/evidence.ts";

test("an apply's answer says what is known of the result's check and review", (t) => {
  const verdict = (checkPassed, ...reviewedBy) =>
    verdictText({ checkPassed, reviews: reviewedBy.map((name) => ({ name })) });
  t.is(verdict(null), "No check or review of this exact result is on record.");
  t.is(verdict(true), "This exact result passed its check. No review of it is on record.");
  t.is(verdict(null, "a", "b"), "This exact result was reviewed by a, b. No check of it is on record.");
  t.is(verdict(false, "a"), "This exact result FAILED its check and was reviewed by a.");
});
