"use strict";
// Fetches the page again and again, and swaps in what it shows.
async function refresh() {
  const selecting = !getSelection().isCollapsed;
  if (!document.hidden && !selecting) {
    const offline = document.getElementById("offline");
    try {
      // The address may hold a password, which fetch refuses.
      const answer = await fetch(location.origin + location.pathname, { signal: AbortSignal.timeout(20000) });
      const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
      const main = fresh.querySelector("main");
      offline.hidden = main !== null;
      if (main) {
        const scrolled = [...document.querySelectorAll(".scroll")].map((box) => box.scrollLeft);
        document.title = fresh.title;
        document.querySelector("main").replaceWith(main);
        document.querySelectorAll(".scroll").forEach((box, i) => (box.scrollLeft = scrolled[i] ?? 0));
      }
    } catch {
      offline.hidden = false;
    }
  }
  setTimeout(refresh, 1000);
}
setTimeout(refresh, 1000);
