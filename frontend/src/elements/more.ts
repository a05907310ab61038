import { messageOf } from "../api";
import { refresh } from "./poll";
import { toast } from "./toasts";

/** Asks for more of something that was cut. The amount joins the URL, so a reload or a poll keeps it open. */
class More extends HTMLElement {
  constructor() {
    super();
    this.addEventListener("click", async () => {
      const region = this.getAttribute("region")!;
      const url = new URL(location.href);
      url.searchParams.set(region, this.getAttribute("amount")!);
      history.replaceState(history.state, "", url);
      this.ariaBusy = "true";
      await refresh(`#${region}`).catch((error) => toast(messageOf(error), "bad"));
      this.ariaBusy = null;
    });
  }
}

customElements.define("sw-more", More);
