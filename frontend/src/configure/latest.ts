/** Work of which only the newest request matters. */
export class Latest {
  #timer = 0;
  #controller?: AbortController;

  /** Drops what is waiting or under way. `failed` hears nothing from work that was dropped. */
  run(work: (signal: AbortSignal) => Promise<void>, failed: (error: unknown) => void, delayMs = 0): void {
    this.stop();
    const { signal } = (this.#controller = new AbortController());
    this.#timer = setTimeout(() => work(signal).catch((error) => signal.aborted || failed(error)), delayMs);
  }

  stop(): void {
    clearTimeout(this.#timer);
    this.#controller?.abort();
  }
}
