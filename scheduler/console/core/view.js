// One visit to one page: its tenant, its live regions, and their end when the user leaves.

import { errorState, notice } from "../ui/notices.js";
import { resource } from "./api.js";
import { h } from "./dom.js";
import { href } from "./locations.js";
import { patch } from "./patch.js";

const REFRESH_MS = 3000;

export class View {
  #regions = [];
  closed = false;
  /** A page with a form replaces this, to be asked before its work is thrown away. */
  hasUnsavedWork = () => false;

  constructor(params, query) {
    this.params = params;
    this.query = query;
    this.api = resource("tenants", params.tenant);
  }

  /** An address inside this tenant. */
  href(...segments) {
    return href("t", this.params.tenant, ...segments);
  }

  /** The address of one particular schedule, which may be deleted and have given its name to another. */
  scheduleHref(name, id, ...segments) {
    return this.href("schedules", `${name}@${id}`, ...segments);
  }

  /**
   * An element that shows what `render` gives, again and again. It must hold no inputs.
   * If `essential`, a first failure is the whole page's.
   */
  async live(render, { everyMs = REFRESH_MS, essential = false } = {}) {
    const region = new Region(this, render, everyMs);
    this.#regions.push(region);
    await region.refresh({ essential });
    return region.element;
  }

  /** With `anew`, the question has changed, so an old answer is not kept when the new one fails. */
  async refresh({ anew = false } = {}) {
    await Promise.all(this.#regions.map((region) => region.refresh({ anew })));
  }
}

class Region {
  #trouble = h("div.trouble");
  #content = h("div.stack");
  #turn = 0;
  #timer;
  #hasAnswer = false;
  element = h("div.region", this.#trouble, this.#content);

  constructor(view, render, everyMs) {
    Object.assign(this, { view, render, everyMs });
  }

  async refresh({ essential = false, anew = false } = {}) {
    if (this.view.closed) return;
    clearTimeout(this.#timer);
    if (anew) this.#hasAnswer = false;
    const turn = ++this.#turn;
    const began = performance.now();
    try {
      const content = await this.render();
      if (turn !== this.#turn) return;
      patch(this.#trouble, null);
      patch(this.#content, content);
      this.#hasAnswer = true;
    } catch (error) {
      if (essential) throw error;
      if (turn !== this.#turn) return;
      this.#showFailure(error);
    }
    // A slow server is asked less often.
    this.#refreshIn(Math.max(this.everyMs, 5 * (performance.now() - began)));
  }

  #showFailure(error) {
    if (this.#hasAnswer) patch(this.#trouble, notice("warn", "This may be out of date.", error.message));
    else
      patch(
        this.#content,
        errorState(error, () => this.refresh()),
      );
  }

  #refreshIn(delay) {
    if (this.view.closed) return;
    this.#timer = setTimeout(() => (document.hidden ? this.#refreshIn(500) : this.refresh()), delay);
  }
}
