// Numbers as people read them. Null is a dash.

const orDash =
  (format) =>
  (value, ...rest) =>
    value == null ? "–" : format(value, ...rest);

const GROUPED = new Intl.NumberFormat("en");

export const count = orDash((value) => GROUPED.format(Math.round(value)));

export const fixed = orDash((value, digits = 2) =>
  value
    .toFixed(digits)
    .replace(/^-(?=[0.]*$)/, "")
    .replace("-", "−"),
);

export const percent = orDash((value) => `${Math.round(100 * value)}%`);

/** Two or three significant digits. */
export const number = orDash((value) => {
  const size = Math.abs(value);
  if (size >= 100 || Number.isInteger(value)) return count(value).replace("-", "−");
  if (size < 0.001) return value.toExponential(1).replace(/^-/, "−");
  return fixed(value, [10, 0.1, 0.01, 0].findIndex((least) => size >= least) + 1);
});

export const duration = orDash((seconds) => {
  const whole = Math.round(seconds);
  if (seconds < 10) return `${Number(seconds.toFixed(1))} s`;
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min ${whole % 60} s`;
  return `${Math.floor(whole / 3600)} h ${Math.floor((whole % 3600) / 60)} min`;
});

export const ago = orDash((seconds) => (seconds < 5 ? "now" : `${duration(Math.round(seconds))} ago`));

export const plural = (amount, noun) => `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
