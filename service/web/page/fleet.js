// The header, the notices and the table of machines.

import { intervalBar } from "./charts.js";
import { chip, html, linkRow, modeName, show, table, urgencyChip } from "./dom.js";
import { ago, count, duration, interval, ownUnit } from "./words.js";

function notices({ service }) {
  const held = service.partitions.length;
  const share = `This replica holds ${held} of ${service.partition_count} partitions, so the page shows only its share of the fleet.`;
  return [
    !service.ready && html("p", {}, `The service is not ready: ${service.activity}.`),
    held < service.partition_count && html("p", {}, share),
  ];
}

function heard(machine, now) {
  if (machine.off) return "switched off";
  return machine.heard_at === null ? "–" : ago(now - machine.heard_at);
}

function machinesTable({ machines, model, now }, selected) {
  const forecasts = model.horizons !== null;
  const end = forecasts && Math.max(model.horizons.warning, ...machines.map((m) => m.remaining_p95 ?? m.remaining_p50 ?? 0));
  const unit = ownUnit(model) ? ` (${ownUnit(model)})` : "";
  const headings = [["Machine"], ["Urgency"], ["Mode"], ...(forecasts ? [[`Due in${unit}`, "number"], ["90% interval"]] : []), ["Heard", "number"]];
  return table(headings, machines.map((machine) =>
    linkRow({ machine: machine.machine }, machine.machine === selected, machine.machine,
      html("td", {}, urgencyChip(machine)),
      html("td", { class: "stretch" }, modeName(machine.confirmed_mode ?? machine.mode, model)),
      forecasts && [
        html("td", { class: "number" }, duration(machine.remaining_p50, model)),
        html("td", { class: machine.urgency, title: interval(machine, model) }, intervalBar(machine, end)),
      ],
      html("td", { class: "number muted" }, heard(machine, now)))));
}

export function showFleet(fleet, offset, selected) {
  const { service, machines } = fleet;
  show("totals", `${count(fleet.total)} ${fleet.total === 1 ? "machine" : "machines"}`,
    ["critical", "warning", "ok"].map((level) => fleet.urgency[level] > 0 && chip(level, `${count(fleet.urgency[level])} ${level}`)));
  show("activity", service.activity, service.lag > 0 && `, ${count(service.lag)} messages behind`);
  show("notices", notices(fleet));
  const empty = fleet.total ? "No machine or mode matches the search." : "No machine has reported yet.";
  show("machines", machines.length ? machinesTable(fleet, selected) : html("p", { class: "muted" }, empty));
  show("range", machines.length > 0 && `${count(offset + 1)} to ${count(offset + machines.length)} of ${count(fleet.matching)}`);
  document.getElementById("previous").disabled = offset === 0;
  document.getElementById("next").disabled = fleet.next_offset === null;
}
