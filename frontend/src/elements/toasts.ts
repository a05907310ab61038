import { make } from "../dom";

type Tone = "good" | "bad";

const WAITING = "toast";

/** Good news fades. An error stays until it is dismissed or the next toast comes. */
export function toast(message: string, tone: Tone = "good"): void {
  const host = document.querySelector<HTMLElement>("sw-toasts")!;
  const close = make("button", { "aria-label": "Dismiss" }, "×");
  const item = make("div", { "data-tone": tone }, make("p", {}, message), close);
  close.addEventListener("click", () => item.remove());
  // Shown afresh, so that it is above a dialog that opened since.
  host.togglePopover(false);
  host.showPopover();
  host.replaceChildren(item);
  if (tone === "good") setTimeout(() => item.remove(), 4000);
}

export function toastAfterLoad(message: string, tone: Tone = "good"): void {
  sessionStorage.setItem(WAITING, JSON.stringify([message, tone]));
}

class Toasts extends HTMLElement {
  connectedCallback(): void {
    const waiting = sessionStorage.getItem(WAITING);
    sessionStorage.removeItem(WAITING);
    if (waiting) queueMicrotask(() => toast(...(JSON.parse(waiting) as [string, Tone])));
  }
}

customElements.define("sw-toasts", Toasts);
