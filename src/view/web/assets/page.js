// Pages come whole from the server. This keeps them current, and gives them keys.

import { attachLog } from "./log.js";

const TYPING_PAUSE_MS = 150;
const RUNNING_REFRESH_MS = 2000;
/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [["day", 86_400], ["hour", 3600], ["minute", 60]];
const relative = new Intl.RelativeTimeFormat("en", { style: "short" });
const absolute = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/**
 * @param {string} selector
 * @param {ParentNode} within
 * @returns {HTMLElement[]}
 */
function all(selector, within = document) {
  return [...within.querySelectorAll(selector)].filter((found) => found instanceof HTMLElement);
}

function showTimes() {
  for (const time of document.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    const seconds = (Date.now() - date.getTime()) / 1000;
    const unit = UNITS.find(([, length]) => seconds >= length);
    time.title = date.toString();
    if (seconds < -60 || seconds > 7 * 86_400) time.textContent = absolute.format(date);
    else if (unit) time.textContent = relative.format(-Math.floor(seconds / unit[1]), unit[0]);
    else time.textContent = "just now";
  }
}

function enhance() {
  showTimes();
  all(".log").forEach(attachLog);
}

/** What the reader has opened or closed, by key. @type {Map<string, boolean>} */
const folds = new Map();

/** Each region as the server last sent it, by id. */
const sources = new Map(all("[data-region]").map((region) => [region.id, versionOf(region)]));

/**
 * A region with a value in `data-region` stays as long as that value does.
 * @param {HTMLElement} region
 */
function versionOf(region) {
  return region.dataset.region || region.outerHTML;
}

/** @param {Element} element */
function identity(element) {
  return element.getAttribute("href") ?? element.parentElement?.dataset.key;
}

/**
 * @param {HTMLElement} old
 * @param {HTMLElement} fresh
 */
function replaceRegion(old, fresh) {
  const focused = old.contains(document.activeElement) && document.activeElement;
  const wanted = focused && identity(focused);
  for (const details of fresh.querySelectorAll("details")) {
    details.open = folds.get(details.dataset.key ?? "") ?? details.open;
  }
  old.replaceWith(fresh);
  const successor = all("a, summary", fresh).find((found) => wanted && identity(found) === wanted);
  successor?.focus({ preventScroll: true });
}

let isRefreshing = false;
let isStale = false;

async function refresh() {
  isStale = true;
  if (isRefreshing) return;
  isRefreshing = true;
  try {
    isStale = false;
    const html = await (await fetch(location.href)).text();
    const page = new DOMParser().parseFromString(html, "text/html");
    for (const fresh of all("[data-region]", page)) {
      const old = document.getElementById(fresh.id);
      const version = versionOf(fresh);
      if (old && version !== sources.get(fresh.id)) replaceRegion(old, fresh);
      sources.set(fresh.id, version);
    }
    document.title = page.title;
    enhance();
  } catch {
    showOffline(true);
  }
  isRefreshing = false;
  if (isStale) void refresh();
}

/** @param {boolean} isOffline */
function showOffline(isOffline) {
  all("#offline").forEach((badge) => (badge.hidden = !isOffline));
}

/** @type {EventSource | undefined} */
let events;

/** Only while visible, since a browser allows six connections to a host. */
function watch() {
  events?.close();
  if (document.hidden || !("watch" in document.body.dataset)) return;
  events = new EventSource("/api/events");
  events.addEventListener("error", () => showOffline(true));
  // `connected` counts too: something may have changed before it.
  events.addEventListener("message", () => {
    showOffline(false);
    void refresh();
  });
}

/** @param {HTMLFormElement} form */
function applyFilters(form) {
  const url = new URL(location.href);
  const fields = new FormData(form);
  for (const name of [...fields.keys(), "page"]) url.searchParams.delete(name);
  for (const [name, value] of fields) {
    if (typeof value === "string" && value) url.searchParams.append(name, value);
  }
  history.replaceState(null, "", url);
  void refresh();
}

/** @param {number} step */
function moveFocus(step) {
  const rows = all("[data-row]").filter((row) => row.checkVisibility());
  const at = rows.findIndex((row) => row.contains(document.activeElement));
  rows[Math.max(0, Math.min(rows.length - 1, at + step))]?.focus();
}

/** @type {Record<string, () => unknown>} */
const KEYS = {
  j: () => moveFocus(1),
  k: () => moveFocus(-1),
  "/": () => all("input[type=search]")[0]?.focus(),
  "?": () => document.querySelector("dialog")?.showModal(),
};

document.addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (event.ctrlKey || event.metaKey || (event.altKey && /^[a-z]$/i.test(key))) return;
  if (target instanceof HTMLInputElement || target instanceof HTMLSelectElement) {
    if (key !== "Escape") return;
    // Else a search field would also be emptied.
    event.preventDefault();
    target.blur();
    return;
  }
  const control = all("[data-shortcut]").find((found) => found.dataset.shortcut === key);
  if (!control && !(key in KEYS)) return;
  event.preventDefault();
  if (control) control.click();
  else KEYS[key]();
});

document.addEventListener("click", ({ target }) => {
  if (!(target instanceof HTMLElement)) return;
  const details = target.closest("a") ? null : target.closest("summary")?.closest("details");
  if (details?.dataset.key) folds.set(details.dataset.key, !details.open);
  if (target.matches("#help")) KEYS["?"]();
  if (target.matches("[data-copy]")) {
    void navigator.clipboard.writeText(target.previousElementSibling?.textContent ?? "");
    target.textContent = "Copied";
  }
});

for (const form of document.querySelectorAll("form")) {
  let timer = 0;
  form.addEventListener("input", () => {
    clearTimeout(timer);
    timer = setTimeout(() => applyFilters(form), TYPING_PAUSE_MS);
  });
  form.addEventListener("submit", (event) => {
    event.preventDefault();
    applyFilters(form);
  });
}

document.addEventListener("visibilitychange", watch);
setInterval(showTimes, 30_000);
// A run in progress gets longer even while nothing happens in it.
setInterval(() => {
  const isRunning = document.querySelector(".icon.running") && !document.hidden;
  if (isRunning && !isRefreshing && getSelection()?.isCollapsed) void refresh();
}, RUNNING_REFRESH_MS);
enhance();
watch();
