/**
 * Sends only the parts of an example that were changed, as they were typed. Parsing and writing them again would
 * round integers that JavaScript cannot hold.
 */
class Example extends HTMLElement {
  constructor() {
    super();
    this.addEventListener("sw:submit", (event) => {
      const call = (event as CustomEvent).detail;
      const members = [`"dataset_id":${JSON.stringify(call.body.dataset_id)}`];
      for (const field of this.querySelectorAll<HTMLInputElement | HTMLTextAreaElement>("[name]")) {
        if (field.value === field.defaultValue) continue;
        const json = field.dataset.type === "json" ? field.value.trim() || "{}" : JSON.stringify(call.body[field.name]);
        members.push(`"${field.name}":${json}`);
      }
      call.body = new Blob([`{${members.join(",")}}`]);
    });
  }
}

customElements.define("sw-example", Example);
