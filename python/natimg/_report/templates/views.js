// The views of a model's report.

const UNITS_ON_OVERVIEW = 15;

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

drawSomeUnits();
startNavigation();
