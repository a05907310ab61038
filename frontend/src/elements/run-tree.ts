const levelOf = (row: Element) => Number(row.ariaLevel);

/** A trace's runs, as flat rows with levels. It folds them, and marks the one that the URL names. */
class RunTree extends HTMLElement {
  #added = new MutationObserver(() => this.#select(this.querySelector(`a[href="${location.pathname}"]`)));

  constructor() {
    super();
    this.addEventListener("click", (event) => {
      const control = (event.target as Element).closest<HTMLElement>("a, button");
      if (control?.matches("button")) this.#keep();
      if (control?.dataset.find) this.#find(control.dataset.find);
      else if (control?.ariaExpanded) this.#fold(control);
      else if (control?.matches("a") && !event.metaKey && !event.ctrlKey) this.#select(control);
    });
    this.addEventListener("input", () => this.#keep());
    this.addEventListener("keydown", (event) => {
      const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
      if (!step) return;
      event.preventDefault();
      const links = [...this.querySelectorAll<HTMLElement>("li:not([hidden]) :is(a, .tree-gap)")];
      links[links.indexOf(event.target as HTMLElement) + step]?.focus();
    });
  }

  connectedCallback(): void {
    const list = this.querySelector("ul")!;
    const current = list.querySelector<HTMLElement>("[aria-current]");
    if (current) list.scrollTop = current.offsetTop - list.clientHeight / 2;
    this.#added.observe(list, { childList: true });
  }

  disconnectedCallback(): void {
    this.#added.disconnect();
  }

  /** A running trace is refreshed, which would undo what a person has opened or searched for. */
  #keep(): void {
    this.toggleAttribute("hx-morph-skip", true);
  }

  #select(link: Element | null): void {
    this.querySelector("[aria-current]")?.removeAttribute("aria-current");
    link?.setAttribute("aria-current", "true");
  }

  #find(text: string): void {
    const box = this.querySelector("input")!;
    box.value = box.value === text ? "" : text;
    box.dispatchEvent(new Event("input", { bubbles: true }));
  }

  #fold(button: HTMLElement): void {
    button.ariaExpanded = String(button.ariaExpanded === "false");
    let foldedAt = Infinity;
    for (const row of this.querySelectorAll("li")) {
      row.hidden = levelOf(row) > foldedAt;
      if (!row.hidden) foldedAt = row.querySelector('[aria-expanded="false"]') ? levelOf(row) : Infinity;
    }
  }
}

customElements.define("sw-run-tree", RunTree);
