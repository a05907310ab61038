import { api, messageOf } from "../api";
import { conclude, filled } from "../outcome";
import { ask } from "./dialog";
import { selected } from "./table";
import { toast, toastAfterLoad } from "./toasts";

/** A button that makes one call, or one for each selected row. */
class Action extends HTMLElement {
  constructor() {
    super();
    this.addEventListener("click", () => this.ariaBusy || void this.#run());
  }

  async #run(): Promise<void> {
    const url = this.getAttribute("url")!;
    const urls = this.hasAttribute("for-selected") ? selected().map((id) => filled(url, { id })) : [url];
    const question = this.getAttribute("confirm")?.replace("{count}", String(urls.length));
    const button = this.querySelector("button")!;
    if (question && !(await ask(question, button.ariaLabel ?? button.textContent!.trim()))) return;

    this.ariaBusy = "true";
    const body = JSON.parse(this.getAttribute("body") ?? "null") ?? undefined;
    const replies: unknown[] = [];
    const problems: string[] = [];
    for (const each of urls) {
      await api(this.getAttribute("method")!, each, body).then(
        (reply) => replies.push(reply),
        (error) => problems.push(messageOf(error)),
      );
    }
    if (!problems.length) {
      if (await conclude(this, replies[0])) return;
    } else if (replies.length) {
      toastAfterLoad(problems.join("\n"), "bad");
      location.reload();
    } else {
      toast(problems.join("\n"), "bad");
    }
    this.ariaBusy = null;
  }
}

customElements.define("sw-action", Action);
