import type { CompletionSource } from "@codemirror/autocomplete";
import type { EditorView } from "@codemirror/view";

/**
 * A code editor over a textarea, which stays the form's field and fires its `input` events.
 * CodeMirror sits in a shadow root because only there does it add its styles in a way that the CSP allows.
 */
export class Editor extends HTMLElement {
  static observedAttributes = ["language"];
  /** Set this, at any time, to offer completions. */
  completions?: CompletionSource;
  #root = this.attachShadow({ mode: "open", delegatesFocus: true });
  #view?: EditorView;

  get field(): HTMLTextAreaElement {
    return this.querySelector("textarea")!;
  }

  get value(): string {
    return this.field.value;
  }

  set value(text: string) {
    if (this.#view) this.#view.dispatch({ changes: { from: 0, to: this.#view.state.doc.length, insert: text } });
    else this.field.value = text;
  }

  /** Types at the cursor. */
  insert(text: string): void {
    this.#view?.dispatch(this.#view.state.replaceSelection(text));
    this.#view?.focus();
  }

  async connectedCallback(): Promise<void> {
    const { mount } = await import("../lazy/editor");
    this.#view?.destroy();
    if (this.isConnected) this.#view = mount(this, this.#root);
    if (this.field.autofocus) this.#view?.focus();
  }

  disconnectedCallback(): void {
    this.#view?.destroy();
    this.#view = undefined;
  }

  attributeChangedCallback(): void {
    if (this.#view) void this.connectedCallback();
  }
}

customElements.define("sw-editor", Editor);
