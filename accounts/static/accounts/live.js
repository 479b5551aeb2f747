// Keeps the element #live up to date. It changes only what differs, so whatever is typed, opened,
// selected or scrolled stays so. Give an id to each form, and to each row that can move.
const EVERY_MS = 3000;

function keyOf(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  const [id, name, kind] = ["id", "name", "class"].map((one) => node.getAttribute(one));
  return id ? `${node.nodeName}#${id}` : [node.nodeName, name, kind].join();
}

function updateAttributes(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
}

function updateChildren(old, fresh) {
  const spare = new Map();
  for (const child of old.childNodes) {
    const key = keyOf(child);
    if (!spare.has(key)) spare.set(key, []);
    spare.get(key).push(child);
  }
  const wanted = [...fresh.childNodes].map((child) => {
    const kept = spare.get(keyOf(child))?.shift();
    if (kept) update(kept, child);
    return kept ?? child;
  });
  [...spare.values()].flat().forEach((child) => child.remove());
  // A moved element forgets its scroll position and focus, so text gives way to elements.
  let next = old.firstChild;
  for (const child of wanted) {
    while (child instanceof Element && next && !(next instanceof Element)) {
      const text = next;
      next = next.nextSibling;
      text.remove();
    }
    if (child === next) next = next.nextSibling;
    else old.insertBefore(child, next);
  }
}

function update(old, fresh) {
  if (old instanceof Element) {
    updateAttributes(old, fresh);
    updateChildren(old, fresh);
  } else if (fresh.data.startsWith(old.data)) {
    old.appendData(fresh.data.slice(old.data.length));
  } else {
    old.data = fresh.data;
  }
}

// A running log follows its end, unless the reader has scrolled away from there.
function show(part, fresh) {
  const logs = () => [...part.querySelectorAll("pre.running")];
  const isRead = logs().filter((log) => log.scrollHeight - log.scrollTop - log.clientHeight > 4);
  const focused = document.activeElement;
  if (fresh) update(part, fresh);
  if (document.activeElement !== focused) focused.focus({ preventScroll: true });
  for (const log of logs()) if (!fresh || !isRead.includes(log)) log.scrollTop = log.scrollHeight;
}

async function refresh(part) {
  if ("final" in part.dataset) return;
  try {
    if (!document.hidden) {
      const answer = await fetch(location.href, { signal: AbortSignal.timeout(10 * EVERY_MS) });
      const page = new DOMParser().parseFromString(await answer.text(), "text/html");
      const fresh = page.getElementById("live");
      if (!fresh) throw new Error("The answer is another page");
      show(part, fresh);
    }
  } catch {
    part.classList.add("outdated");
  }
  setTimeout(refresh, EVERY_MS, part);
}

addEventListener("DOMContentLoaded", () => {
  const part = document.getElementById("live");
  if (!part) return;
  show(part);
  setTimeout(refresh, EVERY_MS, part);
});
