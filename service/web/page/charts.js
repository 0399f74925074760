import { svg } from "./dom.js";
import { duration, instant, moment, percent, unitFor } from "./words.js";

function chart(width, height, label, ...children) {
  return svg("svg", { width, height, role: "img", "aria-label": label }, children);
}

function text(x, y, anchor, words, kind = "") {
  return svg("text", { x, y, "text-anchor": anchor, class: kind }, words);
}

function shortened(name, length) {
  const letters = [...name];
  return letters.length > length ? `${letters.slice(0, length - 1).join("")}…` : name;
}

function roundTicks(end) {
  const power = 10 ** Math.floor(Math.log10(end / 6));
  const step = [1, 2, 5, 10].map((factor) => factor * power).find((size) => end / size <= 7);
  return Array.from({ length: Math.floor(end / step) + 1 }, (_, index) => index * step);
}

// The 90% interval and the median, on a scale that the rows of a table share.
export function intervalBar(forecast, end) {
  const width = 96;
  const x = (time) => 2 + (width - 4) * Math.min((time ?? end) / end, 1);
  const { remaining_p05: low, remaining_p50: median, remaining_p95: high } = forecast;
  return chart(width, 12, "90% interval",
    svg("rect", { class: "track", width, y: 2, height: 8, rx: 2 }),
    svg("rect", { class: "band", x: x(low), width: x(high) - x(low), y: 2, height: 8, rx: 2 }),
    median !== null && svg("rect", { class: "median", x: x(median) - 1, width: 2, height: 12 }));
}

// P(maintenance within t), with the 90% interval shaded and the model's horizons marked.
export function forecastChart(forecast, model, width) {
  const [left, right, top, bottom] = [38, width - 18, 30, 160];
  const { times, survival } = forecast.distribution;
  const end = 1.15 * Math.max(forecast.remaining_p95 ?? times.at(-1), model.horizons.warning);
  const x = (time) => left + (right - left) * Math.min(time / end, 1);
  const y = (chance) => bottom - (bottom - top) * chance;
  const points = times.map((time, index) => [time, 1 - survival[index]]);
  const beyond = points.findIndex(([time]) => time > end);
  if (beyond > 0) {
    const [[t0, p0], [t1, p1]] = points.splice(beyond - 1);
    points.push([t0, p0], [end, p0 + ((p1 - p0) * (end - t0)) / (t1 - t0)]);
  }
  const [size, unit] = unitFor(end, model);
  const { remaining_p05: low, remaining_p50: median, remaining_p95: high } = forecast;
  const flipped = median > 0.7 * end;
  return chart(width, bottom + 20, "Chance of maintenance by each time from now",
    low !== null && svg("rect", { class: "interval", x: x(low), width: x(high ?? end) - x(low), y: top, height: bottom - top }),
    [0, 0.5, 1].map((chance) => [
      svg("line", { class: "grid", x1: left, x2: right, y1: y(chance), y2: y(chance) }),
      text(left - 6, y(chance) + 4, "end", `${100 * chance}%`),
    ]),
    roundTicks(end / size).map((tick) => text(x(tick * size), bottom + 15, "middle", `${tick.toLocaleString()} ${unit}`)),
    ["critical", "warning"].map((level, line) => {
      const [at, late] = [x(model.horizons[level]), model.horizons[level] > 0.65 * end];
      const words = `${percent(forecast[`risk_${level}`])} within ${duration(model.horizons[level], model)} (${level})`;
      return [
        svg("line", { class: `horizon ${level}`, x1: at, x2: at, y1: 2 + 14 * line, y2: bottom }),
        text(at + (late ? -4 : 4), 11 + 14 * line, late ? "end" : "start", words, `horizon ${level}`),
      ];
    }),
    svg("polyline", { class: "curve", points: points.map(([time, chance]) => `${x(time)},${y(chance)}`).join(" ") }),
    median !== null && [
      svg("circle", { class: "median", cx: x(median), cy: y(0.5), r: 4 }),
      text(x(median) + (flipped ? -8 : 8), y(0.5) + (flipped ? -6 : 14), flipped ? "end" : "start", `median ${duration(median, model)}`, "strong"),
    ]);
}

// The confirmed modes as [mode, from, to]. When older changes are no longer kept, they start at the oldest.
function spells(machine) {
  const { history } = machine;
  const starts = history.map((change) => [change.after, instant(change.time)]);
  if (history.length >= machine.changes) {
    starts.unshift([history[0]?.before ?? machine.confirmed_mode, instant(machine.first_time)]);
  }
  return starts.map(([mode, from], index) => [mode, from, starts[index + 1]?.[1] ?? instant(machine.time)]);
}

// One lane for each mode, with its present probability at the right.
export function modesChart(machine, model, width) {
  const lane = 19;
  const [left, right, top] = [Math.min(0.42 * width, 30 + 7 * Math.max(...model.modes.map(({ name }) => name.length))), width - 44, 16];
  const bottom = top + lane * model.modes.length;
  const runs = spells(machine);
  const end = instant(machine.time);
  const start = runs[0]?.[1] ?? end;
  const x = (time) => left + (right - left) * (end > start ? (time - start) / (end - start) : 1);
  const marks = Object.entries(machine.kinds)
    .filter(([, kind]) => kind.last_maintenance !== null && instant(kind.last_maintenance) >= start)
    .map(([name, kind]) => [name, x(instant(kind.last_maintenance))]);
  return chart(width, bottom + 18, "Confirmed modes over time",
    text(width, 10, "end", "now"),
    model.modes.map(({ name }, mode) => {
      const [y, kind] = [top + lane * mode, name === machine.confirmed_mode ? "strong" : ""];
      return svg("g", { mode },
        svg("title", {}, name),
        text(14, y + 12, "end", mode + 1, kind),
        text(20, y + 12, "start", shortened(name, Math.floor((left - 24) / 6.6)), kind),
        svg("rect", { class: "track", x: left, width: right - left, y, height: lane - 3 }),
        runs.filter((run) => run[0] === name).map(([, from, to]) => {
          const length = Math.max(x(to) - x(from), 2);
          return svg("rect", { class: "spell", x: Math.min(x(from), right - length), width: length, y, height: lane - 3, rx: 2 });
        }),
        text(width, y + 12, "end", percent(machine.belief[name]), kind));
    }),
    marks.map(([name, at]) => svg("g", {},
      svg("title", {}, `last ${name}`),
      svg("line", { class: "mark", x1: at, x2: at, y1: top - 4, y2: bottom }),
      text(at, 10, "middle", "▼", "strong"))),
    text(left, bottom + 13, right - left > 260 ? "start" : "end", moment(start, model)),
    text(right, bottom + 13, "end", moment(end, model)));
}
