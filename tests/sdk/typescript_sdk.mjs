// What a TypeScript program does with the SDK. test_sdks.py runs this file under each version.

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { afterEach, test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

const { SDK_VERSION, LANGSMITH_ENDPOINT: URL, LANGSMITH_API_KEY: KEY } = process.env;
const { Client, Langsmith, RunTree } = await import(`langsmith-${SDK_VERSION}`);
const { traceable } = await import(`langsmith-${SDK_VERSION}/traceable`);

const isNew = SDK_VERSION !== "0.7.16";
const onlyNew = { skip: !isNew && "The old SDK has no such call" };
const same = assert.deepEqual;
const PICTURE = Uint8Array.from({ length: 256 }, (_, byte) => byte);
const ALWAYS_ONE = "def perform_eval(run, example): return {'score': 1}";
const client = new Client();

// The SDK deprecates its classic calls whatever the server says. Anything else that it prints is about a reply.
const printed = [];
console.warn = console.error = (...words) => printed.push(words.join(" "));
afterEach(() => same(printed.splice(0).filter((line) => !/deprecated/i.test(line)), []));

const model = traceable(
  async () => ({ text: "Today.", usage_metadata: { input_tokens: 1000, output_tokens: 100, total_tokens: 1100 } }),
  { name: "model", run_type: "llm", metadata: { ls_model_name: "gpt-4.1-mini", ls_provider: "openai" } },
);
const lookup = traceable(({ order }) => Promise.reject(new Error(order)), { name: "lookup", run_type: "tool" });

async function agent(question) {
  await assert.rejects(lookup({ order: "订单 7" }));
  return model(question);
}

/** Traces one call of the agent, and returns its id once it is stored. */
async function ask(project, config = {}) {
  const settings = { id: randomUUID(), name: "agent", project_name: project.name, client, ...config };
  await traceable(agent, settings)({ question: "When?" });
  await settings.client.awaitPendingTraceBatches();
  return settings.id;
}

function inProject(name, ...rest) {
  const body = rest.pop();
  test(name, ...rest, async () => body(await client.createProject({ projectName: name })));
}

async function all(iterable, pick = (item) => item) {
  const items = [];
  for await (const item of iterable) items.push(pick(item));
  return items;
}

inProject("a nested trace goes compressed and reads back as a tree", async (project) => {
  const encodings = new Set();
  const fetchImplementation = (url, options) => {
    if (String(url).endsWith("/multipart")) encodings.add(new Headers(options.headers).get("content-encoding"));
    return fetch(url, options);
  };
  const runId = await ask(project, { tags: ["live"], client: new Client({ fetchImplementation }) });
  assert.match([...encodings].join(), /^(gzip|zstd)$/);
  const root = await client.readRun(runId, { loadChildRuns: true });
  same([root.inputs, root.outputs.text, root.tags, root.status], [{ question: "When?" }, "Today.", ["live"], "success"]);
  same([root.total_tokens, root.total_cost], [1100, 0.00056]);
  same(root.child_runs.map((run) => [run.name, run.status]), [["lookup", "error"], ["model", "success"]]);
  assert.match(root.child_runs[0].error, /订单 7/);
  assert.ok((await client.getRunUrl({ runId })).includes(runId));
  // The SDK gives starts false microseconds to keep them in order, and ends only milliseconds.
  const stats = await client.getRunStats({ projectIds: [project.id], runType: "llm" });
  assert.ok(stats.latency_p50 >= 0, `${stats.latency_p50}`);
});

for (const suffix of ["", "/api", "/api/v1", "/v1"]) {
  inProject(`the endpoint suffix "${suffix}" reaches both halves of the SDK`, async (project) => {
    const other = new Client({ apiUrl: URL + suffix });
    const runId = await ask(project, { client: other });
    same((await other.readRun(runId)).name, "agent");
    same(await all(other.runs.queryV2({ project_ids: [project.id], is_root: true }), (run) => run.id), [runId]);
    same(await all(other.evaluators.list({ name_contains: "no such name" })), []);
  });
}

inProject("a generator has its chunks and the time of its first token", async (project) => {
  async function* stream() {
    yield* ["To", "day"];
  }
  const config = { client, project_name: project.name, run_type: "llm", aggregator: (chunks) => chunks.join("") };
  same(await all(traceable(stream, config)()), ["To", "day"]);
  await client.awaitPendingTraceBatches();
  const [run] = await all(client.listRuns({ projectId: project.id }));
  same([run.outputs, run.status], [{ outputs: "Today" }, "success"]);
  assert.ok(run.first_token_time);
});

inProject("attachments come back byte for byte", async (project) => {
  const runId = await ask(project, { extractAttachments: (input) => [{ photo: ["image/png", PICTURE] }, input] });
  const photo = (await client.readRun(runId)).s3_urls["attachment.photo"];
  same(photo.mime_type, "image/png");
  same(new Uint8Array(await (await fetch(photo.presigned_url)).arrayBuffer()), PICTURE);
});

inProject("single-run calls need no trace id or dotted order", async (project) => {
  const [single, id] = [new Client({ autoBatchTracing: false }), randomUUID()];
  await single.createRun({ id, name: "root", run_type: "chain", inputs: { n: 1 }, project_name: project.name });
  await single.updateRun(id, { outputs: { n: 2 }, end_time: Date.now() });
  const run = await single.readRun(id);
  same([run.status, run.inputs, run.outputs, run.trace_id], ["success", { n: 1 }, { n: 2 }, id]);
});

inProject("a batch takes the end before the start and lists page", async (project) => {
  const trees = Array.from({ length: 120 }, () => new RunTree({ name: "n", client }));
  const orders = trees.map(({ id, trace_id, dotted_order }) => ({ id, trace_id, dotted_order }));
  const start = { name: "n", run_type: "chain", session_name: project.name, start_time: Date.now() };
  await client.batchIngestRuns({ runUpdates: orders.map((run, n) => ({ ...run, end_time: Date.now(), outputs: { n } })) });
  await client.batchIngestRuns({ runCreates: orders.map((run, n) => ({ ...run, ...start, inputs: { n } })) });
  const runs = await all(client.listRuns({ projectName: project.name }));
  same(new Set(runs.filter((run) => run.inputs.n === run.outputs.n).map((run) => run.id)).size, 120);
});

inProject("every argument of listRuns narrows", async (project) => {
  const [first, example] = [await ask(project), randomUUID()];
  await ask(project, { reference_example_id: example });
  for (const [count, options] of [
    [2, { runType: "llm" }],
    [2, { error: true }],
    [2, { executionOrder: 1 }],
    [2, { query: "订单" }],
    [3, { traceId: first }],
    [2, { parentRunId: first }],
    [1, { id: [first] }],
    [1, { referenceExampleId: example, isRoot: true }],
    [3, { traceFilter: `eq(id, "${first}")` }],
    [0, { startTime: new Date(Date.now() + 60_000) }],
    [4, { limit: 4, order: "asc", select: ["name"] }],
  ]) {
    same([options, (await all(client.listRuns({ projectId: project.id, ...options }))).length], [options, count]);
  }
  const stats = await client.getRunStats({ projectNames: [project.name], isRoot: true });
  same([stats.run_count, stats.total_tokens], [2, 2200]);
});

inProject("projects", async (project) => {
  await ask(project);
  await client.updateProject(project.id, { name: "renamed", metadata: { team: "support" } });
  same((await client.readProject({ projectName: "renamed", includeStats: true })).run_count, 1);
  same(await all(client.listProjects({ metadata: { team: "support" } }), (each) => each.id), [project.id]);
  same((await client.createProject({ projectName: "renamed", upsert: true })).id, project.id);
  await client.deleteProject({ projectName: "renamed" });
  same(await client.hasProject({ projectName: "renamed" }), false);
});

inProject("runs v2 page and select", async (project) => {
  const runId = await ask(project);
  const selects = ["NAME", "RUN_TYPE", "START_TIME"];
  const runs = await all(client.runs.queryV2({ project_ids: [project.id], page_size: 2, selects }));
  same(runs.map((run) => run.run_type), ["LLM", "TOOL", "CHAIN"]);
  same(await client.runs.retrieveV2(runId, { project_id: project.id, start_time: runs[2].start_time, selects }), runs[2]);
});

inProject("classic threads", async (project) => {
  const turns = [];
  for (const thread_id of "aba") turns.push(await ask(project, { metadata: { thread_id } }));
  const [projectId, counted] = [project.id, (thread) => [thread.thread_id ?? thread.group_key, thread.count]];
  same((await client.listThreads({ projectId })).map(counted), [["a", 2], ["b", 1]]);
  same(await all(client.readThread({ threadId: "a", projectId }), (run) => run.id), [turns[0], turns[2]]);
  same(await all(client.listGroupRuns({ projectId, groupBy: "conversation", limit: 1 }), counted), [["a", 2], ["b", 1]]);
});

inProject("threads and traces v2", onlyNew, async (project) => {
  const [thread_id, project_id] = ["chat/7 é", project.id];
  const turns = [await ask(project, { metadata: { thread_id } }), await ask(project, { metadata: { thread_id } })];
  await client.createFeedback({ key: "resolved", score: 1, projectId: project_id, threadId: thread_id });
  const [thread] = await all(client.threads.query({ project_id }));
  same([thread.thread_id, thread.count, thread.feedback_stats.resolved.avg], [thread_id, 2, 1]);
  same(await all(client.threads.listTraces(thread_id, { project_id, page_size: 1 }), (turn) => turn.trace_id), turns);
  const stats = await client.threads.stats(thread_id, { session_id: project_id, selects: ["TURNS", "TOTAL_TOKENS"] });
  same(stats, { turns: 2, total_tokens: 2200 });
  same(await client.threads.aggregateStats({ project_id, select: ["THREAD_COUNT"] }), { thread_count: 1 });
  same(await all(client.traces.query({ project_id, page_size: 1 }), (trace) => trace.root_run.id), turns.toReversed());
  same((await client.traces.listRuns(turns[0], { project_id })).items.length, 3);
  same((await all(client.runs.streaming.queryV2Items({ project_ids: [project_id], page_size: 4 }))).length, 6);
});

inProject("feedback is created, read, listed, updated and deleted", async (project) => {
  const [runId, sessionId] = [await ask(project), project.id];
  const made = await client.createFeedback(runId, "ok", { score: true, comment: "Fine", sessionId });
  const byModel = { feedbackSourceType: "model", sourceRunId: randomUUID(), startTime: Date.now() };
  await client.createFeedback(runId, "tone", { value: "warm", traceId: runId, sessionId, ...byModel });
  await client.createFeedback(null, "release", { score: 0.5, projectId: project.id });
  await client.awaitPendingTraceBatches();
  same(await all(client.listFeedback({ runIds: [runId], feedbackSourceTypes: ["model"] }), (each) => each.value), ["warm"]);
  same(await all(client.listFeedback({ feedbackKeys: ["release"] }), (each) => each.session_id), [project.id]);
  await client.updateFeedback(made.id, { score: 0.25 });
  const read = await client.readFeedback(made.id);
  same([read.score, read.comment], [0.25, "Fine"]);
  await client.deleteFeedback(made.id);
  await assert.rejects(client.readFeedback(made.id), /404/);
});

inProject("feedback tokens and configs", async (project) => {
  const [runId, feedbackConfig] = [await ask(project), { type: "continuous", min: 0, max: 5 }];
  const token = await client.createPresignedFeedbackToken(runId, "up", { expiration: { days: 1 } });
  same(await all(client.listPresignedFeedbackTokens(runId)), [token]);
  same((await fetch(token.url, { method: "POST", body: JSON.stringify({ score: 1 }) })).status, 200);
  await client.createFeedback(runId, "stars", { score: 4, feedbackConfig, sessionId: project.id });
  same(await all(client.listFeedback({ runIds: [runId] }), (each) => each.score), [1, 4]);
  same(await all(client.listFeedbackConfigs({ feedbackKeys: ["stars"] }), (each) => each.feedback_config), [feedbackConfig]);

  await client.createFeedbackConfig({ feedbackKey: "delay", feedbackConfig });
  same((await client.updateFeedbackConfig("delay", { isLowerScoreBetter: true })).is_lower_score_better, true);
  await client.deleteFeedbackConfig("delay");
  same(await all(client.listFeedbackConfigs({ nameContains: "delay" })), []);
});

test("evaluators are created, read, listed, updated and deleted", async () => {
  const [{ evaluators }, ids] = [client, []];
  for (const name of ["crud 0", "crud 1", "crud 2"]) {
    ids.push((await evaluators.create({ name, type: "code", code_evaluator: { code: ALWAYS_ONE } })).evaluator.id);
  }
  await evaluators.update(ids[0], { name: "crud" });
  const read = await evaluators.retrieve(ids[0]);
  same([read.name, read.code_evaluator.code], ["crud", ALWAYS_ONE]);
  same(await all(evaluators.list({ name_contains: "crud", limit: 2, sort_by_desc: false }), (each) => each.id), ids);
  await evaluators.delete(ids[0]);
  const { succeeded, failed } = await evaluators.bulkDelete({ evaluator_ids: ids });
  same([succeeded, failed.map((each) => each.id)], [ids.slice(1), [ids[0]]]);
});

inProject("an attached evaluator scores a traced run and resists deletion", async (project) => {
  const code = "function performEval(run) { return { length: run.outputs.text.length }; }";
  const code_evaluator = { code, language: "javascript" };
  const { evaluator } = await client.evaluators.create({ name: "length", type: "code", code_evaluator });
  const rule = { display_name: "on roots", session_id: project.id, evaluator_id: evaluator.id, sampling_rate: 1 };
  const body = JSON.stringify({ ...rule, filter: "eq(is_root, true)" });
  same((await fetch(`${URL}/runs/rules`, { method: "POST", headers: { "x-api-key": KEY }, body })).status, 200);
  const runIds = [await ask(project)];
  let scores = [];
  for (const deadline = Date.now() + 60_000; !scores.length && Date.now() < deadline; await sleep(20)) {
    scores = await all(client.listFeedback({ runIds }), (each) => [each.key, each.score]);
  }
  same(scores, [["length", 6]]);
  if (isNew) {
    const listed = new Langsmith({ baseURL: URL }).evaluators.listV2({ project_id: project.id });
    same(await all(listed, (each) => each.display_name), ["on roots"]);
  }
  await assert.rejects(client.evaluators.delete(evaluator.id), /409.*on roots/);
  await client.evaluators.delete(evaluator.id, { delete_run_rules: true });
  same(await all(client.evaluators.list({ resource_id: [project.id] })), []);
});

inProject("runs go through an annotation queue", async (project) => {
  const [first, second] = [await ask(project), await ask(project)];
  const queue = await client.createAnnotationQueue({ name: "Triage", rubricItems: [{ feedback_key: "correct" }] });
  await client.updateAnnotationQueue(queue.id, { description: "Daily" });
  same((await client.readAnnotationQueue(queue.id)).rubric_items, [{ feedback_key: "correct" }]);
  same(await all(client.listAnnotationQueues({ name: "Triage" }), (each) => each.description), ["Daily"]);
  await client.addRunsToAnnotationQueue(queue.id, [first, second]);
  same(await all(client.listRunsFromAnnotationQueue(queue.id), (run) => run.id), [first, second]);
  await client.deleteRunFromAnnotationQueue(queue.id, first);
  same([(await client.getRunFromAnnotationQueue(queue.id, 0)).id, await client.getSizeFromAnnotationQueue(queue.id)], [second, { size: 1 }]);
  if (isNew) {
    await client.annotationQueues.items.create(queue.id, { items: [{ item_type: "RUN", run_id: first }] });
    same(await all(client.annotationQueues.items.list(queue.id, { status: "open", page_size: 1 }), (item) => item.run_id), [second, first]);
  }
  await client.deleteAnnotationQueue(queue.id);
});
