// What all the views share. Text is only ever added as text, never as markup.

const data = JSON.parse(document.getElementById("explorer-data").textContent);
const layerNumbered = (number) => data.layers[number - 1];

function filledIn(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children.flat(Infinity).filter((child) => child !== undefined));
  return node;
}

function element(tag, attributes = {}, ...children) {
  return filledIn(document.createElement(tag), attributes, children);
}

function shape(tag, attributes = {}, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  return filledIn(node, attributes, children);
}

function menu(id, label, options, value, change) {
  const select = element(
    "select",
    { id, change: (event) => change(event.target.value) },
    options.map(([value, words]) => element("option", { value }, words)),
  );
  select.value = value;
  return element("label", {}, label, select);
}

function written(value) {
  return value === null ? "" : String(Number(value.toPrecision(Number.isInteger(value) ? 6 : 3)));
}

const addressOf = (layer, unit) => `#unit-${layer.number}-${unit}`;

function thumbnail(layer, unit) {
  const source = layer.details[unit]?.picture;
  return source && element("img", { class: "pixels thumbnail", src: source, alt: "" });
}

// Links to units of one layer. Each is a unit's number, and perhaps a weight.
function tiles(layer, links) {
  const items = links.map(([unit, weight]) => {
    const label = `Layer ${layer.number}, unit ${unit}`;
    const sign = weight < 0 ? "negative" : "note";
    const link = element(
      "a",
      { href: addressOf(layer, unit), "aria-label": label },
      thumbnail(layer, unit),
      element("span", {}, `unit ${unit}`),
    );
    const number = weight === undefined ? undefined : element("span", { class: sign }, weight.toFixed(2));
    return element("li", {}, link, number);
  });
  return element("ul", { class: "tiles" }, items);
}
