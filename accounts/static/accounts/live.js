// Keeps the element #live up to date, unless someone is at work in it.
const EVERY_MS = 3000;

function isInUse(part) {
  const typed = [...part.querySelectorAll("input")].some((one) => one.value !== one.defaultValue);
  const isSelected = !getSelection().isCollapsed && part.contains(getSelection().anchorNode);
  const isActing = part.querySelector("input:focus, details.act[open]");
  return typed || isSelected || isActing || document.hidden;
}

// What tells a link or a button from the others, in any version of the page.
function nameOf(one) {
  return [one.closest("section")?.ariaLabel, one.tagName, one.href, one.ariaLabel, one.textContent]
    .join();
}

function show(part, fresh) {
  const open = new Set([...part.querySelectorAll("details[id][open]")].map((one) => one.id));
  fresh.querySelectorAll("details[id]").forEach((one) => (one.open ||= open.has(one.id)));
  const focused = part.contains(document.activeElement) && nameOf(document.activeElement);
  part.replaceWith(fresh);
  [...fresh.querySelectorAll("a, button, summary")]
    .find((one) => nameOf(one) === focused)
    ?.focus({ preventScroll: true });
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
