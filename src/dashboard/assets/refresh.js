// Keeps a page up to date by changing only what differs, so that focus, scrolling and typing are left alone.
// @ts-check

const INTERVAL_MS = 5_000;
const PATIENCE_MS = 15_000;

/**
 * What makes an element the same one in two versions of a page.
 * @param {Node} node
 * @returns {string}
 */
function identity(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return [node.nodeName, ...["id", "href", "action"].map((name) => node.getAttribute(name))].join(" ");
}

/**
 * Removes a node, and keeps the keyboard in the page if it was in that node.
 * @param {ChildNode} node
 * @returns {ChildNode | null} the node after it
 */
function drop(node) {
  const next = node.nextSibling;
  if (node.contains(document.activeElement)) document.getElementById("main")?.focus({ preventScroll: true });
  node.remove();
  return next;
}

/**
 * @param {Element} shown
 * @param {Element} fresh
 */
function patchChildren(shown, fresh) {
  let at = shown.firstChild;
  for (const child of [...fresh.childNodes]) {
    let twin = at;
    while (twin && identity(twin) !== identity(child)) twin = child instanceof Element ? twin.nextSibling : null;
    if (twin) {
      while (at && at !== twin) at = drop(at);
      patch(twin, child);
      at = twin.nextSibling;
    } else {
      shown.insertBefore(child, at);
    }
  }
  while (at) at = drop(at);
}

/**
 * @param {Node} shown
 * @param {Node} fresh
 */
function patch(shown, fresh) {
  if (shown instanceof HTMLFormElement || shown.isEqualNode(fresh)) return;
  if (!(shown instanceof Element && fresh instanceof Element)) {
    shown.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    // The reader opens and closes a <details>.
    if (name === "open") continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  patchChildren(shown, fresh);
}

/** @param {"stale" | "paused" | "signed-out" | null} shown */
function showNotice(shown) {
  for (const id of ["stale", "paused", "signed-out"]) {
    document.getElementById(id)?.toggleAttribute("hidden", id !== shown);
  }
}

/** Leaves nothing that only a signed-in person may see. */
function clear() {
  for (const part of document.querySelectorAll("#main, #notice, #updated, .account")) part.remove();
  delete document.body.dataset.updates;
  document.title = "Signed out · sealpost";
  showNotice("signed-out");
}

async function refresh() {
  // Any other page, such as a form, keeps what it shows. Only the notices around it follow the file.
  const isWhole = "updates" in document.body.dataset;
  const options = { headers: { "X-Refresh": "1" }, signal: AbortSignal.timeout(PATIENCE_MS) };
  const response = await fetch(isWhole ? location.href : new URL("notices", import.meta.url), options);
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  // These are only ever redirected to sign in. What was typed stays, to be copied.
  if (
    response.redirected &&
    document.querySelector("#main form[method=post] :is(textarea, input[name=reason]), #typed")
  ) {
    return showNotice("signed-out");
  }
  if (response.redirected || !document.getElementById("main")) return clear();
  // Our own 404 is news: what the page showed has been pruned.
  if (!page.getElementById("main") || response.status >= 500) return showNotice("stale");
  // Someone who has selected text is about to copy it.
  if (isWhole && getSelection()?.toString()) return showNotice("paused");
  const [before, now] = [document, page].map((it) => it.getElementById("updated")?.dataset.change);
  if (before !== now) document.getElementById("notice")?.remove();
  for (const id of isWhole ? ["main", "updated"] : ["banners"]) {
    const [shown, fresh] = [document.getElementById(id), page.getElementById(id)];
    if (shown && fresh) patch(shown, fresh);
  }
  if (isWhole) document.title = page.title;
  showNotice(null);
}

async function update() {
  if (!document.hidden && document.getElementById("main")) await refresh().catch(() => showNotice("stale"));
}

async function tick() {
  await update();
  setTimeout(tick, INTERVAL_MS);
}

setTimeout(tick, INTERVAL_MS);
document.addEventListener("visibilitychange", update);

// A hidden tab does not update, so the tab that signs out tells the others.
const account = document.querySelector(".account");
const tabs = new BroadcastChannel(account?.getAttribute("action") ?? "");
account?.addEventListener("submit", () => tabs.postMessage("signed out"));
tabs.addEventListener("message", clear);
