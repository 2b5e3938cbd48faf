// A small line chart of the last minutes, with the latest values above it.

import { element, withAttributes } from "./dom.js";
import { duration, number } from "./format.js";

const svgElement = (tag, attributes) => withAttributes(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes);

function outline(values, peak) {
  const points = values.map((value, x) => {
    const starts = (values[x - 1] ?? null) === null;
    return value === null ? "" : `${starts ? "M" : "L"}${x} ${(100 - (value / peak) * 92).toFixed(1)}${starts ? "h0" : ""}`;
  });
  return points.join("");
}

/** Each line is [tone, values, caption]. A null value leaves a gap. */
export function chart(lines, unit, stepSeconds) {
  const steps = lines[0][1].length;
  const peak = Math.max(...lines.flatMap(([, values]) => values));
  const svg = svgElement("svg", { viewBox: `0 0 ${steps - 1} 100`, preserveAspectRatio: "none", "aria-hidden": "true" });
  for (const [tone, values] of lines.filter(([, each]) => each.some(Boolean)).reverse()) {
    if (!values.includes(null)) svg.append(svgElement("path", { class: `area ${tone}`, d: `${outline(values, peak)}V100H0Z` }));
    svg.append(svgElement("path", { class: `line ${tone}`, d: outline(values, peak) }));
  }
  const captions = lines.map(([tone, values, caption]) => {
    const latest = values.at(-1);
    return element(`span.${latest ? tone : "zero"}`, element("b", latest === null ? "–" : number(latest)), caption);
  });
  const axis = [`last ${duration(steps * stepSeconds)}`, `peak ${number(peak)}${unit}`].map((text) => element("span", text));
  return element("figure", element("figcaption", captions), svg, element("div.axis.quiet", axis));
}
