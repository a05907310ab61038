import type { JsonForm } from "./form";
import { filled } from "../outcome";

/** Puts a secret's form into the API's shape. That call would replace a namesake, so a `taken` name is refused. */
class Secret extends HTMLElement {
  constructor() {
    super();
    this.addEventListener("sw:submit", (event) => {
      const call = (event as CustomEvent).detail;
      const { key, value, hosts } = call.body;
      if (JSON.parse(this.getAttribute("taken")!).includes(key)) {
        event.preventDefault();
        (event.target as JsonForm).showError(`A secret named ${key} already exists. Edit that one to replace its value.`);
      }
      call.url = filled(call.url, { key });
      call.body = { value, configs: hosts.map((host: string) => ({ host_pattern: host })) };
    });
  }
}

customElements.define("sw-secret", Secret);
