/** A still copy of another page, behind a panel that has a URL of its own. Without it the panel works the same. */
class Backdrop extends HTMLElement {
  async connectedCallback(): Promise<void> {
    const text = await fetch(this.getAttribute("url")!).then((response) => response.text()).catch(() => "");
    const main = new DOMParser().parseFromString(text, "text/html").querySelector("#main");
    for (const live of main?.querySelectorAll("sw-poll, sw-dialog") ?? []) live.remove();
    this.replaceChildren(...(main?.children ?? []));
  }
}

customElements.define("sw-backdrop", Backdrop);

export {};
