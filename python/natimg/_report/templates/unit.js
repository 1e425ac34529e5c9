// The page of one unit.

const MOST_TILES = 12;

const strongestFirst = (links) => links.sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));

function unitsFedBy(layer, unit) {
  const links = layerNumbered(layer.number + 1).inputs.flatMap((inputs, above) =>
    inputs.filter(([below]) => below === unit).map(([, weight]) => [above, weight]),
  );
  return strongestFirst(links);
}

// The filters that reach a unit most strongly, through inputs that all excite.
function filtersUnder(layer, unit) {
  let strengths = new Map([[unit, 1]]);
  for (let number = layer.number; number > 1; number--) {
    const lower = new Map();
    for (const [above, strength] of strengths) {
      for (const [below, weight] of layerNumbered(number).inputs[above]) {
        if (weight > 0) lower.set(below, (lower.get(below) ?? 0) + strength * weight);
      }
    }
    strengths = lower;
  }
  return strongestFirst([...strengths]).slice(0, MOST_TILES).map(([filter]) => [filter]);
}

function part(title, note, ...content) {
  const heading = element("h3", {}, title);
  return element("div", {}, heading, content, element("p", { class: "note" }, note));
}

function picturesOf(layer, details) {
  const picture = (src, alt, kind) => element("img", { class: `pixels ${kind}`, src, alt });
  const panels = [];
  if (details.picture) {
    const stimulus = picture(details.picture, "Its best stimulus", "square");
    panels.push(part("Its best stimulus", layer.pictureNote, stimulus));
  }
  if (details.field) {
    const note = "The best small grating at each place: black excites, and orange inhibits.";
    panels.push(part("Its field", note, fieldChart(details.field)));
  }
  if (details.map) {
    const overlay = element(
      "div",
      { class: "overlay square" },
      element("img", { src: data.photograph.picture, alt: "A photograph" }),
      element("img", { src: details.map, alt: "Where the unit responds" }),
    );
    const note = `Over ${data.photograph.source}. Red to yellow is where it responds most.`;
    panels.push(part("Its map", note, overlay));
  }
  const parts = [element("div", { class: "panels" }, panels)];
  if (details.frames) {
    const frames = picture(details.frames, "The frames of its best stimulus", "strip");
    parts.push(part("That stimulus in time", "Frames run from left to right.", frames));
  }
  if (details.best) {
    const order = details.frames ? "A row is one block of frames, with the strongest at the top." : "The strongest is on the left.";
    const note = `${order} Any that overlaps a better one, or looks the same, is passed over. Each has its own scale of brightness.`;
    parts.push(part("Its best images", note, picture(details.best, "Its best images", "strip")));
  }
  return parts;
}

function linksOf(layer, unit) {
  const listed = (other, links) => (links.length ? tiles(other, links) : element("p", {}, "None."));
  const parts = [];
  if (layer.number > 1) {
    const below = layerNumbered(layer.number - 1);
    const title = `What it pools from layer ${below.number}`;
    parts.push(part(title, layer.inputsNote, listed(below, layer.inputs[unit])));
  }
  if (layer.number > 2) {
    const note = "Those of layer 1 that reach it most strongly, through units that excite it.";
    parts.push(part("Its filters", note, listed(layerNumbered(1), filtersUnder(layer, unit))));
  }
  if (layer.number < data.layers.length) {
    const above = layerNumbered(layer.number + 1);
    const note = "The units that have it among their twelve strongest inputs.";
    parts.push(part(`What it feeds in layer ${above.number}`, note, listed(above, unitsFedBy(layer, unit))));
  }
  return parts;
}

function tuningOf(layer, details) {
  if (!layer.axes.length) return [];
  const charts = layer.axes.map((axis, index) => tuningChart(axis, details.curves[index]));
  const note = "Its responses to gray, still disks of grating at its own place and size, and to bent lines: raw rates for orientation and phase, and otherwise the rise above rest. Any curves for hue or motion are for gratings that fill the patch.";
  return part("Its tuning", note, element("div", { class: "charts" }, charts));
}

function propertiesOf(layer, unit) {
  const known = Object.entries(layer.columns).filter(([, values]) => values[unit] !== null);
  const lines = known.map(([name, values]) =>
    element("div", {}, element("dt", {}, data.labels[name]), element("dd", {}, written(values[unit]))),
  );
  return part("Its numbers", "These are its row in units.csv.", element("dl", { class: "properties" }, lines));
}

function drawUnit(view, layer, unit) {
  const details = layer.details[unit];
  const neighbor = (step, rel, words) =>
    element("a", { href: addressOf(layer, (unit + step + layer.count) % layer.count), rel }, words);
  const missing = "In so large a layer, only an even sample of the units has pictures and curves.";
  const parts = [
    element("h2", { tabindex: -1 }, `Layer ${layer.number}, unit ${unit}`),
    element(
      "div",
      { class: "controls" },
      neighbor(-1, "prev", "← Previous"),
      neighbor(1, "next", "Next →"),
      element("a", { href: `#units?layer=${layer.number}` }, `All ${layer.count} units of this layer`),
    ),
    details ? picturesOf(layer, details) : element("p", {}, missing),
    linksOf(layer, unit),
    details ? tuningOf(layer, details) : [],
    propertiesOf(layer, unit),
  ];
  view.replaceChildren(...parts.flat());
}
