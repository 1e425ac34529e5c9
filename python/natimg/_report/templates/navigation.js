// One view is shown at a time, and the address says which. Each page has its own drawAddressed.

const pageTitle = document.title;

function showAddressed(event) {
  const target = drawAddressed();
  const view = target.closest(".view");
  for (const each of document.querySelectorAll(".view")) each.hidden = each !== view;
  for (const link of document.querySelectorAll("nav a")) {
    const isCurrent = link.hash === `#${view.id === "unit" ? "units" : view.id}`;
    link.ariaCurrent = isCurrent ? "page" : null;
  }
  const heading = view.querySelector("h2");
  document.title = view.id === "overview" ? pageTitle : `${heading.textContent} · ${pageTitle}`;
  if (event) heading.focus({ preventScroll: true });
  if (target === view) scrollTo(0, 0);
  else target.scrollIntoView();
}

function stepThroughUnits(event) {
  const rel = { ArrowLeft: "prev", ArrowRight: "next" }[event.key];
  if (!rel || event.altKey || event.ctrlKey || event.metaKey || event.shiftKey) return;
  document.querySelector(`#unit:not([hidden]) a[rel="${rel}"]`)?.click();
}

function startNavigation() {
  document.body.classList.add("scripted");
  showAddressed();
  addEventListener("hashchange", showAddressed);
  addEventListener("keydown", stepThroughUnits);
}
