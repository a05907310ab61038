/** A fieldset that is shown, and sent, only while the field with the id `on` has this `value`. */
class Depends extends HTMLElement {
  connectedCallback(): void {
    document.addEventListener("change", this.#update);
    this.#update();
  }

  disconnectedCallback(): void {
    document.removeEventListener("change", this.#update);
  }

  #update = () => {
    const field = document.getElementById(this.getAttribute("on")!) as HTMLSelectElement;
    const fieldset = this.querySelector("fieldset")!;
    fieldset.disabled = field.value !== this.getAttribute("value");
  };
}

customElements.define("sw-depends", Depends);
