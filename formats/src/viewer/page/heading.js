// The heading, and the cards that the page opens on.

import { about, data } from "#page/data.js";
import { button, byId, element } from "#page/dom.js";
import { counted, duration, grouped, percent } from "#page/format.js";
import { causes, straggler, unexplained } from "#page/model/causes.js";
import { busyOf, describeBusy, gpuUsers } from "#page/model/gpu.js";
import { lengthOf } from "#page/model/spans.js";
import { FINDINGS_TAB, openTab } from "#page/panel/tabs.js";
import { findByName } from "#page/search.js";
import { onChange, state } from "#page/state.js";
import { goTo } from "#page/timeline/navigate.js";

const MAX_CARDS = 4;
/** A cause after the first needs this share of the wall time for a card. */
const CARD_SHARE = 0.1;

export function fillHeading() {
  const command = about.command ?? "An empty recording";
  document.title = `${command} · forkline`;
  byId("command").textContent = byId("command").title = command;
  const date =
    about.startedMs && new Date(about.startedMs).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
  const [length, captured] = [about.to - about.from, about.captured.reduce((sum, span) => sum + lengthOf(span), 0)];
  const facts = [
    duration(captured) !== duration(length)
      ? `${duration(captured)} captured of ${duration(length)}`
      : duration(length),
    counted(about.processes, "process"),
    about.roots > 1 && counted(about.roots, "tree"),
    about.hosts > 1 && counted(about.hosts, "host"),
    date,
    about.isFiltered && "filtered",
  ];
  byId("facts").textContent = facts.filter(Boolean).join(" · ");

  const advice = "For everything, export to Perfetto, or choose a part with --pid, --from and --to.";
  for (const warning of about.warnings) byId("notices").append(element("p", "", `Warning: ${warning}.`));
  if (about.omissions.length) {
    const summary = element("summary", "", `This page is a summary. ${about.omissions[0]}`);
    byId("notices").append(element("details", "", summary, [...about.omissions.slice(1), advice].join(" ")));
  }
}

/** @type {(className: string, kind: string, headline: string, more: string, onClick: () => void) => HTMLElement} */
function card(className, kind, headline, more, onClick) {
  const parts = [element("strong", "", element("em", "", kind), headline), element("small", "", more)];
  return Object.assign(button(`card ${className}`, onClick, ...parts), { title: `${headline}\n${more}` });
}

/** @param {Cause} cause */
function causeCard(cause) {
  const kind = cause.isFault ? cause.kind : percent(cause.share);
  const more = [cause.time > 0 && duration(cause.time), ...cause.details].filter(Boolean).join(" · ");
  const made = card("cause", kind, cause.headline.replace(/^deadlock: /, ""), more, () => goTo(cause));
  const mark = () => (made.ariaPressed = `${state.selected === cause}`);
  onChange(["selection"], mark);
  return made;
}

function gpuCard() {
  const [least, most] = [gpuUsers[0], gpuUsers[gpuUsers.length - 1]];
  const shares = [...new Set([least, most].map((process) => percent(busyOf(process).share)))].join(" to ");
  const more = least === most ? describeBusy(least) : `Least in pid ${least.pid}: ${least.label}`;
  return card("quiet", "GPU busy", `${shares} in ${counted(gpuUsers.length, "process")}`, more, () => goTo(least));
}

function findingsCard() {
  const [rarest, ...others] = data.findings.map(({ code, count }) => (count > 1 ? `${code} ×${grouped(count)}` : code));
  return card("warning", "Findings", rarest, others.join(" · "), () => openTab(FINDINGS_TAB));
}

export function fillCards() {
  const slow = straggler;
  const others = [
    slow && card("", "Straggler", slow.process.label, slow.words, () => findByName(slow.range, slow.process)),
    gpuUsers.length > 0 && gpuCard(),
    data.findings.length > 0 && findingsCard(),
  ].filter((it) => it instanceof HTMLElement);
  // A small cause would mislead where most of the time is not explained.
  const notable = causes.filter(
    (it, at) => it.isFault || (it.share > unexplained && (at === 0 || it.share >= CARD_SHARE)),
  );
  byId("cards").append(
    ...notable.slice(0, Math.min(MAX_CARDS - others.length, MAX_CARDS - 1)).map(causeCard),
    ...others,
  );
}
