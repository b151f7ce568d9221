// A window on a log of any size: a few pieces are in the page, and more come as it is scrolled.

const KEPT_PIECES = 5;
const MARGIN_PX = 1200;
const FOLLOW_MS = 500;
const TYPING_PAUSE_MS = 200;

/** @typedef {{line?: number, resume?: number, index?: number, total?: number}} Found */

/** @type {WeakSet<HTMLElement>} */
const attached = new WeakSet();

/** @param {HTMLElement} root */
export function attachLog(root) {
  if (!attached.has(root)) new LogView(root).start();
  attached.add(root);
}

/**
 * @param {Element | null} element
 * @param {string} name
 */
function numberOf(element, name) {
  return Number(element?.getAttribute(`data-${name}`));
}

class LogView {
  /** Counts jumps, so that what an earlier one asked for is dropped. */
  turn = 0;
  isLoading = false;
  /** The offset of the marked line. @type {number | undefined} */
  current;

  /** @param {HTMLElement} root */
  constructor(root) {
    this.root = root;
    this.lines = this.part(".lines");
    this.status = this.part("output");
    this.input = /** @type {HTMLInputElement} */ (this.part("input"));
  }

  /** @param {string} selector */
  part(selector) {
    return /** @type {HTMLElement} */ (this.root.querySelector(selector));
  }

  start() {
    /** @type {Record<string, () => unknown>} */
    const actions = {
      next: () => this.step(false),
      previous: () => this.step(true),
      top: () => this.jump({ after: 0 }),
      end: () => this.jump({}),
      wrap: () => this.wrap(!this.lines.classList.contains("wrapped")),
    };
    for (const [name, action] of Object.entries(actions)) {
      this.part(`[name=${name}]`).addEventListener("click", () => this.attempt(action));
    }
    let timer = 0;
    this.input.addEventListener("input", () => {
      clearTimeout(timer);
      this.current = undefined;
      timer = setTimeout(() => this.attempt(actions.next), TYPING_PAUSE_MS);
    });
    this.input.addEventListener("keydown", ({ key, shiftKey }) => {
      if (key !== "Enter") return;
      clearTimeout(timer);
      void this.attempt(() => this.step(shiftKey));
    });
    this.lines.addEventListener("scroll", () => this.attempt(() => this.extend()));
    this.wrap(localStorage.getItem("wrap") !== "false");
    this.lines.scrollTop = this.lines.scrollHeight;

    const address = new URLSearchParams(location.search);
    this.input.value = address.get("find") ?? "";
    if (this.input.value) void this.attempt(() => this.find(Number(address.get("at")), false));
    else void this.attempt(() => this.extend());
    this.follow();
  }

  /** @param {() => unknown} action */
  async attempt(action) {
    try {
      await action();
    } catch (error) {
      this.status.textContent = error instanceof Error ? error.message : "Failed";
    }
  }

  /** @param {boolean} isWrapped */
  wrap(isWrapped) {
    this.lines.classList.toggle("wrapped", isWrapped);
    this.part("[name=wrap]").ariaPressed = String(isWrapped);
    localStorage.setItem("wrap", String(isWrapped));
  }

  /**
   * @param {string} route
   * @param {Record<string, number | boolean>} place
   */
  async ask(route, place) {
    const query = new URLSearchParams({ file: this.root.dataset.file ?? "" });
    query.set("find", this.input.value);
    for (const [name, value] of Object.entries(place)) query.set(name, String(value));
    const response = await fetch(`${this.root.dataset.run}/${route}?${query}`);
    if (!response.ok) throw new Error("The log is gone");
    return response;
  }

  /** @param {Record<string, number>} place */
  async piece(place) {
    const html = await (await this.ask("piece", place)).text();
    const { body } = new DOMParser().parseFromString(html, "text/html");
    return /** @type {HTMLElement} */ (body.firstElementChild);
  }

  /** @param {Record<string, number>} place Empty for the end. */
  async jump(place) {
    const turn = ++this.turn;
    const piece = await this.piece(place);
    if (turn !== this.turn) return;
    this.lines.replaceChildren(piece);
    this.lines.scrollTop = "after" in place ? 0 : this.lines.scrollHeight;
    await this.extend();
  }

  get below() {
    return this.lines.scrollHeight - this.lines.scrollTop - this.lines.clientHeight;
  }

  /** Loads what lies next to the visible part, and drops what is far from it. */
  async extend() {
    const { lines, turn } = this;
    const start = numberOf(lines.firstElementChild, "start");
    const end = numberOf(lines.lastElementChild, "end");
    const isUp = start > 0 && lines.scrollTop < MARGIN_PX;
    const isDown = end < numberOf(lines.lastElementChild, "length") && this.below < MARGIN_PX;
    if (this.isLoading || !(isUp || isDown)) return;
    this.isLoading = true;
    const place = isUp ? { name: "before", offset: start } : { name: "after", offset: end };
    const loading = this.piece({ [place.name]: place.offset });
    const piece = await loading.finally(() => (this.isLoading = false));
    if (turn === this.turn) this.add(piece, isUp);
    if (piece.childElementCount) await this.extend();
  }

  /**
   * @param {HTMLElement} piece
   * @param {boolean} isAbove
   */
  add(piece, isAbove) {
    const { lines } = this;
    const anchor = isAbove ? lines.firstElementChild : piece;
    if (!isAbove) lines.append(piece);
    const before = anchor?.getBoundingClientRect().top ?? 0;
    if (isAbove) lines.prepend(piece);
    const far = isAbove ? lines.lastElementChild : lines.firstElementChild;
    const room = (isAbove ? this.below : lines.scrollTop) - (far?.clientHeight ?? 0);
    if (lines.childElementCount > KEPT_PIECES && room > 2 * MARGIN_PX) far?.remove();
    const shift = (anchor?.getBoundingClientRect().top ?? 0) - before;
    lines.scrollTop += shift;
  }

  /** While the log is being written, a reader who is at its end stays there. */
  follow() {
    const poll = async () => {
      const { lines, turn } = this;
      const last = lines.lastElementChild;
      if (document.hidden || this.isLoading || this.below > 40) return;
      const piece = await this.piece({ after: numberOf(last, "end") });
      if (turn !== this.turn || last !== lines.lastElementChild) return;
      this.root.toggleAttribute("data-growing", "growing" in piece.dataset);
      if (!piece.childElementCount) return;
      // Output that comes faster than it can be read is skipped, as by a terminal.
      if (numberOf(piece, "end") < numberOf(piece, "length")) return this.jump({});
      const isAtEnd = this.below <= 40;
      this.add(piece, false);
      if (isAtEnd) lines.scrollTop = lines.scrollHeight;
    };
    if (!this.root.isConnected || !("growing" in this.root.dataset)) return;
    setTimeout(() => this.attempt(poll).then(() => this.follow()), FOLLOW_MS);
  }

  /** @param {boolean} isBack */
  async step(isBack) {
    if (this.input.value) return this.find(this.current, isBack, this.current !== undefined);
    this.turn++;
    this.status.textContent = "";
    this.remember();
    this.lines.querySelector(".current")?.classList.remove("current");
    for (const mark of this.lines.querySelectorAll("mark")) mark.replaceWith(...mark.childNodes);
  }

  /**
   * Goes round the log's end once.
   * @param {number | undefined} from
   * @param {boolean} back
   * @param {boolean} skip Whether the line at `from` is passed over.
   * @param {number} turn
   * @param {boolean} isWhole Whether the search began at the log's edge.
   * @returns {Promise<void>}
   */
  async find(from, back, skip = false, turn = ++this.turn, isWhole = from === undefined) {
    const place = from === undefined ? { back } : { back, skip, from };
    const response = await this.ask("find", /** @type {Record<string, number | boolean>} */ (place));
    /** @type {Found} */
    const { line, resume, index, total } = await response.json();
    if (turn !== this.turn) return;
    if (line !== undefined) {
      this.status.textContent = total ? `${index} of ${total}` : "Found";
      return this.show(line);
    }
    if (resume !== undefined) {
      const length = numberOf(this.lines.lastElementChild, "length");
      this.status.textContent = `Searching at ${Math.floor((100 * resume) / length)}%`;
      return this.find(resume, back, false, turn, isWhole);
    }
    if (!isWhole) return this.find(undefined, back, false, turn);
    this.status.textContent = "No match";
    for (const mark of this.lines.querySelectorAll("mark")) mark.replaceWith(...mark.childNodes);
  }

  /** @param {number} offset */
  async show(offset) {
    const turn = ++this.turn;
    const pieces = await Promise.all([this.piece({ before: offset }), this.piece({ after: offset })]);
    if (turn !== this.turn) return;
    this.turn++;
    this.current = offset;
    this.remember();
    this.lines.replaceChildren(...pieces);
    const line = pieces[1].firstElementChild;
    line?.classList.add("current");
    this.root.scrollIntoView({ block: "nearest" });
    const target = line?.querySelector("mark") ?? line;
    const [box, view] = [target?.getBoundingClientRect(), this.lines.getBoundingClientRect()];
    if (!box) return;
    const sideways = box.right > view.right || box.left < view.left;
    this.lines.scrollBy(sideways ? box.left - view.left - view.width / 2 : 0, box.top - view.top - view.height / 2);
  }

  /** The address then leads to this hit. */
  remember() {
    const url = new URL(location.href);
    for (const [name, value] of Object.entries({ find: this.input.value, at: this.current })) {
      if (this.input.value) url.searchParams.set(name, String(value));
      else url.searchParams.delete(name);
    }
    history.replaceState(null, "", url);
  }
}
