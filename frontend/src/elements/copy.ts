import { make } from "../dom";
import { toast } from "./toasts";

class Copy extends HTMLElement {
  constructor() {
    super();
    this.addEventListener("click", async () => {
      const text = this.getAttribute("text") ?? this.parentElement!.querySelector("code")!.textContent!;
      if (isSecureContext) {
        await navigator.clipboard.writeText(text);
      } else {
        // A server reached over plain HTTP has no clipboard API.
        const source = this.appendChild(make("textarea", { class: "visually-hidden" }, text));
        source.select();
        document.execCommand("copy");
        source.remove();
      }
      toast("Copied");
    });
  }
}

customElements.define("sw-copy", Copy);
