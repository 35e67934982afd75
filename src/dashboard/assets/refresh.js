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
 * Removes a node, unless the keyboard is in it.
 * @param {ChildNode} node
 * @returns {ChildNode | null} the node after it
 */
function drop(node) {
  const next = node.nextSibling;
  if (!node.contains(document.activeElement)) node.remove();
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

/** @returns {Promise<boolean>} whether the page is now up to date */
async function refresh() {
  const options = { headers: { "X-Refresh": "1" }, signal: AbortSignal.timeout(PATIENCE_MS) };
  const response = await fetch(location.href, options);
  if (!response.ok || response.redirected) return false;
  const page = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const id of ["main", "updated"]) {
    const [shown, fresh] = [document.getElementById(id), page.getElementById(id)];
    if (shown && fresh) patch(shown, fresh);
  }
  document.title = page.title;
  return true;
}

async function tick() {
  // Someone who has selected text is about to copy it.
  if (!document.hidden && !getSelection()?.toString()) {
    const isFresh = await refresh().catch(() => false);
    document.getElementById("stale")?.toggleAttribute("hidden", isFresh);
  }
  setTimeout(tick, INTERVAL_MS);
}

setTimeout(tick, INTERVAL_MS);
