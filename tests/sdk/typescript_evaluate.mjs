// An offline evaluation, as a TypeScript program runs one. test_evaluate.py runs this file under each version.

import { deepEqual as same } from "node:assert/strict";

const sdk = `langsmith-${process.env.SDK_VERSION}`;
const { Client } = await import(sdk);
const { evaluate } = await import(`${sdk}/evaluation`);

const client = new Client();
const csvFile = new Blob(["q,a\none,ONE\ntwo,2\n"]);
const { id: datasetId } = await client.uploadCsv({ csvFile, fileName: "words", inputKeys: ["q"], outputKeys: ["a"] });
const page = { mimeType: "image/png", data: Uint8Array.of(255, 0) };
const extra = await client.createExample({ dataset_id: datasetId, inputs: { q: "scan" }, attachments: { page } });
same(new Uint8Array(await (await fetch(extra.attachments.page.presigned_url)).arrayBuffer()), page.data);
await client.updateDatasetTag({ datasetId, asOf: new Date(extra.modified_at), tag: "first" });
await client.updateExample({ id: extra.id, outputs: { a: "SCAN" } });
await client.updateDatasetSplits({ datasetId, splitName: "scans", exampleIds: [extra.id] });
same(await client.listDatasetSplits({ datasetId }), ["base", "scans"]);
const diff = await client.diffDatasetVersions({ datasetId, fromVersion: "first", toVersion: "latest" });
same(diff.examples_modified, [extra.id]);

const done = await evaluate(({ q }) => ({ a: q.toUpperCase() }), {
  data: "words",
  evaluators: [({ outputs, referenceOutputs }) => ({ key: "exact", score: outputs.a === referenceOutputs.a })],
  summaryEvaluators: [({ runs }) => ({ key: "rows", score: runs.length })],
  numRepetitions: 2,
  client,
});
await client.awaitPendingTraceBatches();
const experiment = await client.readProject({ projectName: done.experimentName, includeStats: true });
same([experiment.run_count, experiment.feedback_stats.exact.n], [6, 6]);
same([experiment.feedback_stats.exact.avg.toFixed(2), experiment.session_feedback_stats.rows.avg], ["0.67", 6]);

const again = await evaluate(({ q }) => ({ a: q }), { data: "words", client });
const shouted = await evaluate(({ q }) => ({ a: q.toUpperCase() }), { data: "words", client });
await client.awaitPendingTraceBatches();
// Given results and not names, the comparison retries for 17 minutes until this holds.
same((await client.readProject({ projectName: again.experimentName })).run_count, 3);
const louder = ({ runs }) => ({ key: "louder", scores: Object.fromEntries(runs.map((run, rank) => [run.id, rank])) });
same((await evaluate([again, shouted], { evaluators: [louder], client })).results.length, 3);
