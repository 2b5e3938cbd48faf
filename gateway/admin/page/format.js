// Numbers and times as people read them, and text as a shell does.

export const number = new Intl.NumberFormat("en", { maximumFractionDigits: 1 }).format;

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([each]) => seconds >= 2 * each) ?? [1, "s"];
  return `${Math.max(Math.floor(seconds / size), 0)}\u00a0${unit}`;
}

/** The age of a moment by the instance's own clock, which the browser's may not agree with. */
export const ago = (moment, status) => `${duration(status.time - moment)}\u00a0ago`;

export const timeOfDay = (moment) => new Date(moment * 1000).toLocaleTimeString("en-GB");

export const dateAndTime = (moment) => `${new Date(moment * 1000).toLocaleDateString("en-GB", { day: "numeric", month: "short" })}, ${timeOfDay(moment)}`;

/** Quote text as one word of a command. Invisible characters become escapes, since a terminal would act on them. */
export function shellWord(text) {
  if (/^\w[\w@%+=:,./-]*$|^\/[\w./-]*$/.test(text)) return text;
  const inOctal = (characters) => [...new TextEncoder().encode(characters)].map((byte) => `\\${byte.toString(8).padStart(3, "0")}`).join("");
  return `'${text.replace(/['\\]|[\p{C}\p{Zl}\p{Zp}]+/gu, (special) => (/['\\]/.test(special) ? `'\\${special}'` : `'$'${inOctal(special)}''`))}'`;
}
