// Waits for other programs' commits.

import { watch } from "node:fs";

// A write to the WAL comes before its commit can be seen, so it starts a run of looks at growing intervals.
const FIRST_MS = 1;
const GROWTH = 1.5;
// Writes this close together are a rush, in which a look after each would keep a core busy.
const RUSH_MS = 10;

/** It watches the WAL alone. Closing a descriptor of the database itself would drop this process's locks. */
export class Commits {
  #wal;
  #slowest;
  #signal;
  #pause = FIRST_MS;
  #quietFrom = 0;
  #isWritten = false;
  /** @type {import("node:fs").FSWatcher | undefined} */
  #watcher;
  /** @type {(() => void) | undefined} */
  #wake;

  /**
   * @param {string} database
   * @param {number} slowest In milliseconds.
   * @param {AbortSignal} [signal] Ends any wait.
   */
  constructor(database, slowest, signal) {
    this.#wal = `${database}-wal`;
    this.#slowest = slowest;
    this.#signal = signal;
  }

  /** Resolves when it is time to look again. */
  async wait() {
    if (!this.#isWritten) {
      this.#watch();
      await this.sleep(this.#pause, true);
    }
    if (!this.#isWritten) {
      this.#pause = Math.min(this.#pause * GROWTH, this.#slowest);
      return;
    }
    this.#pause = Math.min(performance.now() < this.#quietFrom ? RUSH_MS : FIRST_MS, this.#slowest);
    await this.sleep(this.#pause);
    [this.#isWritten, this.#quietFrom] = [false, performance.now() + RUSH_MS];
    this.#watch();
  }

  /**
   * @param {number} ms
   * @returns {Promise<void>}
   */
  sleep(ms, endsAtWrite = false) {
    return new Promise((resolve) => {
      const end = () => {
        clearTimeout(timer);
        this.#signal?.removeEventListener("abort", end);
        resolve();
      };
      const timer = setTimeout(end, this.#signal?.aborted ? 0 : ms);
      this.#signal?.addEventListener("abort", end);
      this.#wake = endsAtWrite ? end : undefined;
    });
  }

  close() {
    this.#watcher?.close();
    this.#watcher = undefined;
  }

  /** Until the first write, so that a rush costs no callback for each. */
  #watch() {
    const written = () => {
      this.close();
      this.#isWritten = true;
      this.#wake?.();
    };
    try {
      this.#watcher ??= watch(this.#wal, { persistent: false }, written).on("error", () => this.close());
    } catch {
      // There is no WAL yet, or the system has no watch left. The looks go on without.
    }
  }
}
