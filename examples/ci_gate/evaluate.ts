// Runs the assistant on faq.csv, as an experiment whose name starts with the first argument.

import { createHash } from "node:crypto";
import { readFileSync } from "node:fs";
import { Client } from "langsmith";
import { evaluate } from "langsmith/evaluation";
import { answer } from "./assistant.js";

type Fields = Record<string, any>;

async function post(path: string, body: Fields): Promise<Fields> {
  const { LANGSMITH_ENDPOINT, LANGSMITH_API_KEY = "" } = process.env;
  const request = { method: "POST", headers: { "x-api-key": LANGSMITH_API_KEY }, body: JSON.stringify(body) };
  const response = await fetch(LANGSMITH_ENDPOINT + path, request);
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const client = new Client();
const csv = readFileSync("faq.csv");
// Named for its content, so that an edited file is never tested against the old examples.
const name = `客服问答-${createHash("sha256").update(csv).digest("hex").slice(0, 8)}`;

if (!(await client.hasDataset({ datasetName: name }))) {
  const columns = { inputKeys: ["问题"], outputKeys: ["回答", "要点"] };
  const dataset = await client.uploadCsv({ csvFile: new Blob([csv]), fileName: "faq.csv", name, ...columns });
  // The server scores this key, in every experiment on the dataset.
  const { evaluator } = await post("/platform/evaluators", { template: "text_similarity", name });
  await post("/runs/rules", { display_name: "相似度", dataset_id: dataset.id, evaluator_id: evaluator.id, sampling_rate: 1 });
}

await evaluate(async (inputs: Fields) => ({ 回答: await answer(inputs.问题) }), {
  data: name,
  evaluators: [({ outputs, referenceOutputs }: Fields) => ({ key: "要点", score: outputs.回答.includes(referenceOutputs.要点) })],
  experimentPrefix: process.argv[2] ?? "local",
  client,
});
await client.awaitPendingTraceBatches();
