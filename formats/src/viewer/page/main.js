// Starts the page.

import { byId } from "#page/dom.js";
import { fillCards, fillHeading } from "#page/heading.js";
import { firstTab, startPanel } from "#page/panel/tabs.js";
import { listenToSearch } from "#page/search.js";
import { changed, state } from "#page/state.js";
import { openFirstScreen } from "#page/timeline/first_screen.js";
import { listenToKeys } from "#page/timeline/keys.js";
import { rowOf, scrollTo } from "#page/timeline/navigate.js";
import { listenToPointer } from "#page/timeline/pointer.js";
import { draw, startRendering } from "#page/timeline/render.js";
import { HEIGHT } from "#page/timeline/rows.js";
import { captured, measure, scroller, show, whole } from "#page/timeline/view.js";
import { keepUrl, restoreFromUrl } from "#page/url.js";

/** @param {boolean} isOpen */
function openAll(isOpen) {
  state.open.clear();
  state.isAllOpen = isOpen;
  changed("rows");
}

fillHeading();
fillCards();
startRendering();
startPanel();
measure();
if (!restoreFromUrl()) {
  openFirstScreen(scroller.clientHeight);
  state.tab = firstTab();
  show(captured);
  changed("rows", "selection", "tab");
  if (state.selected) scrollTo(rowOf(state.selected), 2 * HEIGHT.process);
}
draw();

listenToPointer();
listenToKeys();
listenToSearch();
keepUrl();
byId("expand").addEventListener("click", () => openAll(true));
byId("collapse").addEventListener("click", () => openAll(false));
byId("fit").addEventListener("click", () => show(whole));
document.body.ariaBusy = "false";
