// @ts-check
// The console works without this script. It adds the viewer's time zone, live pages and a shortcut.

function shareTimeZone() {
  const cookie = `tollhook_zone=${Intl.DateTimeFormat().resolvedOptions().timeZone}`;
  const isShared = () => document.cookie.split("; ").includes(cookie);
  if (isShared()) return;
  document.cookie = `${cookie}; Path=/; Max-Age=31536000; SameSite=Lax`;
  // The login page shows no times, and a browser that refuses cookies must not reload for ever.
  if (isShared() && document.querySelector("#search")) location.reload();
}

/** @param {HTMLElement} main */
function isInUse(main) {
  const reasons = /** @type {NodeListOf<HTMLInputElement>} */ (main.querySelectorAll("[name=reason]"));
  const isTyping = [...reasons].some((reason) => reason.value !== "");
  return isTyping || main.querySelector("details[open], input:focus, :focus-visible, :active") !== null || String(getSelection()) !== "";
}

/** @param {HTMLElement} main */
async function refresh(main) {
  const response = await fetch(location.href).catch(() => null);
  document.querySelector("#offline")?.toggleAttribute("hidden", response?.ok === true);
  if (response?.status === 401) location.reload();
  if (!response?.ok) return;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  if (fresh && !isInUse(main)) main.replaceWith(fresh);
}

function keepFresh() {
  const main = document.querySelector("main");
  if (!main?.dataset.refresh) return;
  const turn = () => (document.hidden ? Promise.resolve() : refresh(main)).finally(keepFresh);
  setTimeout(turn, 1000 * Number(main.dataset.refresh));
}

/** @param {KeyboardEvent} event */
function searchOnSlash(event) {
  if (event.key !== "/" || event.target instanceof HTMLInputElement) return;
  event.preventDefault();
  document.getElementById("search")?.focus();
}

shareTimeZone();
keepFresh();
document.addEventListener("keydown", searchOnSlash);
if (matchMedia("(width > 760px)").matches) document.querySelector(".filters")?.setAttribute("open", "");
document.querySelector(".top [aria-current]")?.scrollIntoView({ block: "nearest", inline: "center" });
