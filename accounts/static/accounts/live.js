// Keeps the element #live up to date, unless someone is at work in it.
const EVERY_MS = 3000;

function isInUse(part) {
  const typed = [...part.querySelectorAll("input")].some((one) => one.value !== one.defaultValue);
  const isSelected = !getSelection().isCollapsed && part.contains(getSelection().anchorNode);
  const hasKeyboard = part.querySelector(":focus-visible, details.act[open]");
  return typed || isSelected || hasKeyboard || document.hidden;
}

function show(part, fresh) {
  const open = new Set([...part.querySelectorAll("details[id][open]")].map((one) => one.id));
  fresh.querySelectorAll("details[id]").forEach((one) => (one.open ||= open.has(one.id)));
  part.replaceWith(fresh);
  fresh.querySelectorAll("pre.running").forEach((one) => (one.scrollTop = one.scrollHeight));
}

async function refresh() {
  const part = document.getElementById("live");
  if (!part || "final" in part.dataset) return;
  try {
    if (!isInUse(part)) {
      const text = await (await fetch(location.href)).text();
      const fresh = new DOMParser().parseFromString(text, "text/html").getElementById("live");
      if (!fresh) throw new Error("The answer is another page");
      if (!isInUse(part)) show(part, fresh);
    }
  } catch {
    part.classList.add("outdated");
  }
  setTimeout(refresh, EVERY_MS);
}

setTimeout(refresh, EVERY_MS);
