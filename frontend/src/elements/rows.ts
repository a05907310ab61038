/** A list of items to add to and remove from. Each item's fields are named by its place: `name.0.key`. */
class Rows extends HTMLElement {
  constructor() {
    super();
    this.addEventListener("click", (event) => {
      const button = (event.target as Element).closest("[data-add], [data-remove]");
      if (!button) return;
      const template = this.querySelector("template")!;
      if (button.matches("[data-add]")) {
        template.before(document.importNode(template.content, true));
        template.previousElementSibling!.querySelector<HTMLElement>("input, select")?.focus();
      } else {
        button.closest("[data-row]")!.remove();
        this.querySelector<HTMLElement>("[data-add]")!.focus();
      }
      this.connectedCallback();
      this.dispatchEvent(new Event("input", { bubbles: true }));
    });
  }

  connectedCallback(): void {
    for (const [place, row] of this.querySelectorAll("[data-row]").entries()) {
      for (const field of row.querySelectorAll<HTMLInputElement>("[name]")) {
        field.name = `${this.getAttribute("name")}.${place}.${(field.dataset.own ??= field.name)}`;
      }
    }
  }
}

customElements.define("sw-rows", Rows);

export {};
