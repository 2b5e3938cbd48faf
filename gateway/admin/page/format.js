// Numbers and times as people read them.

export const number = new Intl.NumberFormat("en", { maximumFractionDigits: 1 }).format;

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export function duration(seconds) {
  const [size, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([each]) => seconds >= 2 * each) ?? [1, "s"];
  return `${Math.max(Math.floor(seconds / size), 0)}\u00a0${unit}`;
}

/** The age of a moment by the instance's own clock, which the browser's may not agree with. */
export const ago = (moment, status) => `${duration(status.time - moment)}\u00a0ago`;

export const timeOfDay = (moment) => new Date(moment * 1000).toLocaleTimeString("en-GB");
