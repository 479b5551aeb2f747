// A double click sends a form once. Otherwise the answer to the first click would never be seen.
const DEAF_MS = 2000;
const justSent = new WeakSet();

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  if (justSent.has(form)) return event.preventDefault();
  justSent.add(form);
  setTimeout(() => justSent.delete(form), DEAF_MS);
});
