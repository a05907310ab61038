export const selected = (root: ParentNode = document) =>
  [...root.querySelectorAll<HTMLInputElement>("[data-select]:checked")].map((box) => box.value);

/** Selecting rows, and opening a row that has `data-href` by a click anywhere in it. */
class Table extends HTMLElement {
  constructor() {
    super();
    this.addEventListener("change", (event) => {
      const all = this.querySelector<HTMLInputElement>("[data-select-all]");
      if (!all) return;
      const boxes = this.querySelectorAll<HTMLInputElement>("[data-select]");
      if (event.target === all) for (const box of boxes) box.checked = all.checked;
      const count = selected(this).length;
      all.checked = count > 0 && count === boxes.length;
      all.indeterminate = count > 0 && !all.checked;
    });
    this.addEventListener("click", (event) => {
      const target = event.target as Element;
      const href = target.closest("tr")?.dataset.href;
      if (!href || target.closest("a, button, input, label, summary, sw-menu, .fit") || String(getSelection())) return;
      if (event.metaKey || event.ctrlKey) open(href);
      else location.assign(href);
    });
  }
}

customElements.define("sw-table", Table);
