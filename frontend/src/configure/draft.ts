/** Saving an evaluator and its rule. They are two calls, so what has been saved is remembered across tries. */
import { ApiError, api, messageOf } from "../api";

export type Fields = Record<string, any>;

/** Someone else saved a newer version. */
export class Overtaken extends Error {}

export const changesOf = (before: Fields, after: Fields): Fields =>
  Object.fromEntries(Object.entries(after).filter(([name, value]) => JSON.stringify(value) !== JSON.stringify(before[name])));

const isEmpty = (fields: Fields) => !Object.keys(fields).length;

export class Draft {
  /** `saved` holds the bodies as the server last took them. */
  constructor(
    public evaluator: { id: string; version?: number } | null,
    private template: string | null,
    private ruleId: string | null = null,
    private saved: { evaluator: Fields; rule: Fields } = { evaluator: {}, rule: {} },
  ) {}

  isEdit(evaluator: Fields): boolean {
    return this.evaluator !== null && !isEmpty(changesOf(this.saved.evaluator, evaluator));
  }

  async save(evaluator: Fields | null, rule: Fields | null): Promise<void> {
    let done = "";
    try {
      // A definition that reads stats or a thread is refused until its rule gives them.
      const { include_extended_stats, group_by } = this.ruleId && rule ? changesOf(this.saved.rule, rule) : ({} as Fields);
      const isWider = include_extended_stats || (group_by && evaluator?.llm_evaluator);
      if (rule && evaluator && isWider && this.isEdit(evaluator)) {
        await this.#saveRule({ ...rule, backfill_from: undefined });
        done = "The attachment was saved, but the evaluator was not. ";
      }
      if (evaluator && (!this.evaluator || this.isEdit(evaluator))) {
        await this.#saveEvaluator(evaluator);
        done = `The evaluator was saved, but ${this.ruleId ? "its attachment was not" : "could not be attached"}. `;
      }
      if (rule) await this.#saveRule(rule);
    } catch (error) {
      throw new (error instanceof Overtaken ? Overtaken : Error)(done + messageOf(error));
    }
  }

  /** The next save then follows the newest version, whoever made it. */
  async catchUp(): Promise<void> {
    this.evaluator = await api("GET", `/api/platform/evaluators/${this.evaluator!.id}`);
  }

  async #saveEvaluator(body: Fields): Promise<void> {
    const call = this.evaluator
      ? api("PATCH", `/api/platform/evaluators/${this.evaluator.id}`, { ...body, version: this.evaluator.version })
      : api("POST", "/api/platform/evaluators", { ...body, template: this.template });
    const reply = await call.catch((error) => {
      throw this.evaluator && error instanceof ApiError && error.status === 409 ? new Overtaken(error.message) : error;
    });
    this.evaluator = reply.evaluator;
    this.saved.evaluator = body;
  }

  /** An edit sends only what changed, so that it does not undo someone else's change of another setting. */
  async #saveRule(body: Fields): Promise<void> {
    const changes = changesOf(this.saved.rule, body);
    if (!this.ruleId) this.ruleId = (await api("POST", "/api/runs/rules", { ...body, evaluator_id: this.evaluator!.id })).id;
    else if (!isEmpty(changes)) await api("PATCH", `/api/runs/rules/${this.ruleId}`, changes);
    this.saved.rule = body;
  }
}
