// The SDK's Jest and Vitest integrations are one wrapper, which is put around Node's own test runner here.

import { equal } from "node:assert/strict";
import { after, before, describe, test } from "node:test";

const jestlike = await import(`langsmith-${process.env.SDK_VERSION}/utils/jestlike`);
test.concurrent = test; // The wrapper reads it, and Node has none.
const methods = { test, describe, beforeAll: before, afterAll: after, expect: () => ({}) };
const ls = jestlike.generateWrapperFromJestlikeMethods(methods, "vitest");

ls.describe("shouting", () => {
  const cases = ["one", "two"].map((q) => ({ inputs: { q }, referenceOutputs: { a: q.toUpperCase() } }));
  ls.test.each(cases, { repetitions: 2 })("is loud", ({ inputs, referenceOutputs }) => {
    const a = inputs.q.toUpperCase();
    jestlike.logOutputs({ a });
    jestlike.logFeedback({ key: "length", score: a.length });
    equal(a, referenceOutputs.a);
  });
});
