import { make } from "../dom";

const DARK = matchMedia("(prefers-color-scheme: dark)");

/** Draws `data-spec`. The canvas is in a shadow root, where a refresh of the page around it leaves it alone. */
class ChartElement extends HTMLElement {
  static observedAttributes = ["data-spec"];
  #canvas = this.attachShadow({ mode: "open" }).appendChild(make("canvas"));
  #chart?: { destroy(): void };

  connectedCallback(): void {
    DARK.addEventListener("change", this.#draw);
    void this.#draw();
  }

  disconnectedCallback(): void {
    DARK.removeEventListener("change", this.#draw);
    this.#chart?.destroy();
    this.#chart = undefined;
  }

  attributeChangedCallback(_: string, before: string | null, after: string): void {
    if (this.#chart && before !== after) void this.#draw();
  }

  #draw = async () => {
    const { draw } = await import("../lazy/chart");
    if (!this.isConnected) return;
    this.#chart?.destroy();
    this.#chart = draw(this.#canvas, JSON.parse(this.dataset.spec!));
  };
}

customElements.define("sw-chart", ChartElement);
