// Settings in Web Storage.

/** A string in Web Storage. If the browser denies access, it is kept in memory until unload. */
export class StoredValue {
  /** @type {string | null} */
  #fallback = null;
  #key;
  #storageName;

  /**
   * @param {string} name
   * @param {"localStorage" | "sessionStorage"} storageName
   */
  constructor(name, storageName = "localStorage") {
    this.#key = `podoba ${location.pathname} ${name}`;
    this.#storageName = storageName;
  }

  /** Returns the value, or null if there is none. */
  get() {
    try {
      return window[this.#storageName].getItem(this.#key) ?? this.#fallback;
    } catch {
      return this.#fallback;
    }
  }

  /**
   * Stores the value.
   * @param {string | null} value Null removes it.
   */
  set(value) {
    try {
      const storage = window[this.#storageName];
      if (value === null) storage.removeItem(this.#key);
      else storage.setItem(this.#key, value);
      this.#fallback = null;
    } catch {
      this.#fallback = value;
    }
  }
}
