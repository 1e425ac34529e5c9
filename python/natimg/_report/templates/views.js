// One view is shown at a time, and the address says which.

const UNITS_ON_OVERVIEW = 15;
const pageTitle = document.title;

function drawSomeUnits() {
  const strips = [...data.layers].reverse().map((layer) => {
    const units = Object.keys(layer.details).slice(0, UNITS_ON_OVERVIEW);
    const all = element("a", { href: `#units?layer=${layer.number}` }, `all ${layer.count} units`);
    const links = tiles(layer, units.map((unit) => [Number(unit)]));
    return [element("h3", {}, `Layer ${layer.number}: open one, or see `, all), links];
  });
  document.getElementById("some-units").append(...strips.flat());
}

// Returns what the address names: a view, or something within one.
function drawAddressed() {
  const [name, query] = location.hash.slice(1).split("?");
  const [, number, unit] = (name.match(/^unit-(\d+)-(\d+)$/) ?? []).map(Number);
  if (unit < layerNumbered(number)?.count) {
    const view = document.getElementById("unit");
    drawUnit(view, layerNumbered(number), unit);
    return view;
  }
  const named = name === "unit" ? null : document.getElementById(name);
  if (name === "units") drawTable(named, choiceIn(query));
  return named?.closest(".view") ? named : document.getElementById("overview");
}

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

document.body.classList.add("scripted");
drawSomeUnits();
showAddressed();
addEventListener("hashchange", showAddressed);
addEventListener("keydown", stepThroughUnits);
