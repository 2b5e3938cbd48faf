// An event's attributes and data as text that is harmless, legible and bounded, whatever the producer sent.

import { element, withAttributes } from "./dom.js";
import { counted, number } from "./format.js";
import { code, quiet } from "./parts.js";

const MOST_TEXT_BYTES = 64 * 1024;
const MOST_BINARY_BYTES = 1024;
const MOST_ATTRIBUTES = 100;
const LONGEST_VALUE = 1024;
const BYTES_IN_A_LINE = 16;
// Controls, and characters that have no shape or reorder the text around them. Tabs and line breaks stay.
const INVISIBLE = /((?:(?![\t\n]|\r\n)[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}])+)/u;

const hex = (value, digits) => value.toString(16).padStart(digits, "0");

/** Write each invisible character as a marked escape. */
const escaped = (text) =>
  text.split(INVISIBLE).map((part, index) => (index % 2 ? element("mark", [...part].map((each) => `\\u{${hex(each.codePointAt(0), 2)}}`).join("")) : part));

/** A producer's text, such as an attribute, cut short. */
export const legible = (text) => code([escaped(text.slice(0, LONGEST_VALUE)), text.length > LONGEST_VALUE && element("mark", "…")]);

/** Return the text in these bytes, or null if they are binary. `isCut` allows for half a character at the end. */
function textIn(bytes, isCut) {
  try {
    return bytes.includes(0) ? null : new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes, { stream: isCut });
  } catch {
    return null;
  }
}

function hexDump(bytes) {
  const lines = [];
  for (let offset = 0; offset < bytes.length; offset += BYTES_IN_A_LINE) {
    const line = [...bytes.subarray(offset, offset + BYTES_IN_A_LINE)];
    const letters = line.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : ".")).join("");
    lines.push(`${hex(offset, 4)}  ${line.map((byte) => hex(byte, 2)).join(" ").padEnd(3 * BYTES_IN_A_LINE)} ${letters}`);
  }
  return lines.join("\n");
}

function data(base64) {
  if (!base64) return quiet("It has no data.");
  const size = (base64.length / 4) * 3 - (base64.slice(-2).split("=").length - 1);
  const start = atob(base64.slice(0, Math.ceil(MOST_TEXT_BYTES / 3) * 4)).slice(0, MOST_TEXT_BYTES);
  const bytes = Uint8Array.from(start, (character) => character.charCodeAt(0));
  const text = textIn(bytes, bytes.length < size);
  const most = text === null ? MOST_BINARY_BYTES : MOST_TEXT_BYTES;
  const cut = size > most && [` These are the first ${number(most)}, and `, code("gateway events show --data"), " writes all."];
  const block = text === null ? element("pre.binary", hexDump(bytes.subarray(0, most))) : element("pre", escaped(text));
  return [
    quiet(`The data has ${counted(size, "byte")}${text === null ? ", and is not UTF-8 text" : ""}.`, cut),
    withAttributes(block, { tabindex: 0 }),
  ];
}

export function contents({ attributes, data_base64: base64 }) {
  const all = Object.entries(attributes);
  return [
    element("dl", all.slice(0, MOST_ATTRIBUTES).map(([name, value]) => [element("dt", legible(name)), element("dd", legible(value))])),
    all.length > MOST_ATTRIBUTES && quiet(`${counted(all.length - MOST_ATTRIBUTES, "more attribute")} not shown.`),
    data(base64),
  ];
}
